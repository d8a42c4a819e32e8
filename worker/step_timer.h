#ifndef LOCKSTEP_WORKER_STEP_TIMER_H_
#define LOCKSTEP_WORKER_STEP_TIMER_H_

#include <chrono>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ops/collectives/communicator.h"
#include "telemetry/series.h"

namespace lockstep {

// Times one rank's steps for Prometheus, by the host's clock, and allocates
// nothing while it does. Thread-compatible.
class StepTimer {
 public:
  // An `asynchronous` device only queues its collectives, or replays them in a
  // graph. The host cannot see how long they take, so they are not recorded.
  explicit StepTimer(bool asynchronous);

  // Calls `issue`, which starts a step on the communicator that it is given.
  absl::Status Start(ops::Communicator& communicator,
                     absl::FunctionRef<absl::Status(ops::Communicator&)> issue);

  // The oldest unfinished step has ended. One that was queued behind it counts
  // from now.
  void Finish();

 private:
  const bool asynchronous_;
  const telemetry::Histogram steps_;
  const telemetry::Histogram collectives_;
  std::chrono::steady_clock::time_point busy_since_;
  int unfinished_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_TIMER_H_
