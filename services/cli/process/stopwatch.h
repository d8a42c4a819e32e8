#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_STOPWATCH_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_STOPWATCH_H_

#include <chrono>
#include <utility>

namespace lockstep {

// Times the phases of a start-up, in seconds.
class Stopwatch {
 public:
  // Since the last lap, or else since construction.
  double Lap() {
    const Clock::time_point now = Clock::now();
    return Seconds(now - std::exchange(lap_start_, now)).count();
  }

  double Total() const { return Seconds(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Clock::time_point start_ = Clock::now();
  Clock::time_point lap_start_ = start_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_STOPWATCH_H_
