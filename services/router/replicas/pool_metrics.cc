#include "services/router/replicas/pool_metrics.h"

#include <array>

namespace lockstep::replicas {
namespace {

constexpr std::array kPauseBounds = {0.01, 0.025, 0.05,  0.1,  0.25,
                                     0.5,  1.0,   2.5,   5.0,  10.0,
                                     30.0, 60.0,  120.0, 300.0};

telemetry::Gauge ReplicasGauge(const std::string& model, const char* state) {
  return {"lockstep_replicas",
          "Replicas that this router knows, by state.",
          {{"model", model}, {"state", state}}};
}

telemetry::Counter MovesCounter(const std::string& model, const char* cause) {
  return {"lockstep_failovers_total",
          "Requests taken off a replica to be replayed.",
          {{"model", model}, {"cause", cause}}};
}

telemetry::Counter FailuresCounter(const std::string& model,
                                   const char* cause) {
  return {"lockstep_failover_failures_total",
          "Requests that got no replica in time, or kept crashing workers.",
          {{"model", model}, {"cause", cause}}};
}

}  // namespace

PoolMetrics::PoolMetrics(const std::string& model)
    : live(ReplicasGauge(model, "live")),
      draining(ReplicasGauge(model, "draining")),
      down(ReplicasGauge(model, "down")),
      held(telemetry::Gauge("lockstep_requests_held",
                            "Requests that wait at the router for a replica.",
                            {{"model", model}})),
      losses("lockstep_replica_losses_total",
             "Times that a replica died, fell silent or failed its requests.",
             {{"model", model}}),
      restarts("lockstep_replica_restarts_total",
               "Times that a lost replica came back or was replaced.",
               {{"model", model}}),
      moved_by_loss(MovesCounter(model, "lost")),
      moved_by_drain(MovesCounter(model, "drain")),
      timeouts(FailuresCounter(model, "timeout")),
      convictions(FailuresCounter(model, "crashes")),
      pause("lockstep_failover_pause_seconds",
            "From a request's last token before a move to its first after it.",
            {{"model", model}}, kPauseBounds) {}

}  // namespace lockstep::replicas
