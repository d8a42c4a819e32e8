#ifndef LOCKSTEP_WORKER_RPC_STEP_WATCHDOG_H_
#define LOCKSTEP_WORKER_RPC_STEP_WATCHDOG_H_

#include <chrono>
#include <cstdint>

#include "worker/rpc/stall_timer.h"

namespace lockstep {

// Tells an engine that is stuck from one that is slow. It does no I/O.
class StepWatchdog {
 public:
  struct Look {
    int64_t turns = 0;                    // EngineLoad's.
    std::chrono::nanoseconds cpu_time{};  // Of the whole process.
    StallTimer::Clock::time_point time;
  };

  // On a CPU a healthy step may take any time, so there work counts as
  // progress. The wait for a GPU spins, so there only turns do.
  StepWatchdog(std::chrono::milliseconds limit, bool computes_on_cpu,
               const Look& first)
      : least_work_(computes_on_cpu ? limit / kLeastShareOfCore
                                    : std::chrono::nanoseconds::max()),
        timer_(limit, first.time),
        last_progress_(first) {}

  // Call it every StallTimer::kInterval.
  bool IsStuck(const Look& look) {
    const bool progressed =
        look.turns != last_progress_.turns ||
        look.cpu_time - last_progress_.cpu_time > least_work_;
    if (progressed) last_progress_ = look;
    return timer_.Expired(progressed, look.time);
  }

 private:
  // Reports and probes take less than one part in this many.
  static constexpr int kLeastShareOfCore = 20;

  std::chrono::nanoseconds least_work_;
  StallTimer timer_;
  Look last_progress_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_STEP_WATCHDOG_H_
