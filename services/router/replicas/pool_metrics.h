#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_METRICS_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_METRICS_H_

#include <string>
#include <utility>

#include "telemetry/series.h"

namespace lockstep::replicas {

// One pool's part of a gauge. During an upgrade two pools serve one name.
class GaugeShare {
 public:
  explicit GaugeShare(telemetry::Gauge gauge) : gauge_(std::move(gauge)) {}

  void Set(int value) {
    if (value != value_) gauge_.Add(value - std::exchange(value_, value));
  }

 private:
  telemetry::Gauge gauge_;
  int value_ = 0;
};

struct PoolMetrics {
  explicit PoolMetrics(const std::string& model);

  GaugeShare live;
  GaugeShare draining;
  GaugeShare down;
  GaugeShare held;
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
