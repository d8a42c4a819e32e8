#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_METRICS_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_METRICS_H_

#include <string>

#include "telemetry/series.h"

namespace lockstep::replicas {

struct PoolMetrics {
  explicit PoolMetrics(const std::string& model);

  telemetry::GaugeShare live;
  telemetry::GaugeShare draining;
  telemetry::GaugeShare down;
  telemetry::GaugeShare held;
  telemetry::Counter losses;
  telemetry::Counter restarts;
  telemetry::Counter moved_by_loss;
  telemetry::Counter moved_by_drain;
  telemetry::Counter timeouts;
  telemetry::Counter convictions;
  telemetry::Histogram pause;
};

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_METRICS_H_
