#ifndef LOCKSTEP_WORKER_RPC_STALL_TIMER_H_
#define LOCKSTEP_WORKER_RPC_STALL_TIMER_H_

#include <algorithm>
#include <chrono>
#include <utility>

namespace lockstep {

// Times a lack of progress, for a thread that looks every kInterval. Time in
// which that thread did not get to look counts for little, so a process that
// was itself paused blames nobody when it goes on.
class StallTimer {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  explicit StallTimer(Clock::duration limit,
                      Clock::time_point now = Clock::now())
      : limit_(limit), last_look_(now) {}

  // Takes in one look, and says whether the limit has run out.
  bool Expired(bool progressed, Clock::time_point now = Clock::now()) {
    const Clock::duration passed = std::min<Clock::duration>(
        now - std::exchange(last_look_, now), 2 * kInterval);
    stalled_ = progressed ? Clock::duration::zero() : stalled_ + passed;
    return stalled_ >= limit_;
  }

 private:
  Clock::duration limit_;
  Clock::time_point last_look_;
  Clock::duration stalled_{};
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_STALL_TIMER_H_
