#ifndef LOCKSTEP_WORKER_ENGINE_SERIES_H_
#define LOCKSTEP_WORKER_ENGINE_SERIES_H_

#include "telemetry/series.h"
#include "worker/scheduler.h"

namespace lockstep {

// The Prometheus series of rank 0's scheduler. Thread-compatible.
class EngineSeries {
 public:
  EngineSeries();

  // It allocates nothing.
  void Update(const Scheduler& scheduler);

 private:
  telemetry::Gauge running_;
  telemetry::Gauge waiting_;
  telemetry::Gauge cache_usage_;
  telemetry::Gauge held_pages_;
  telemetry::Gauge cached_pages_;
  telemetry::Gauge free_pages_;
  telemetry::Counter queried_tokens_;
  telemetry::Counter hit_tokens_;
  telemetry::Counter preemptions_;
  telemetry::Counter prefill_tokens_;
  telemetry::Counter decode_tokens_;
  telemetry::Counter drafted_tokens_;
  telemetry::Counter accepted_tokens_;
  SchedulerTotals counted_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_ENGINE_SERIES_H_
