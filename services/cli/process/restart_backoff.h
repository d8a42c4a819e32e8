#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_RESTART_BACKOFF_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_RESTART_BACKOFF_H_

#include <algorithm>
#include <chrono>
#include <optional>

namespace lockstep {

// The pauses before the restarts of one replica: none at first, then doubling.
class RestartBackoff {
 public:
  using Duration = std::chrono::steady_clock::duration;

  // `served` is how long the run that failed had served, if it loaded at all.
  Duration NextPause(std::optional<Duration> served) {
    if (served && *served >= kHealthyTime) next_ = {};
    const Duration pause =
        std::min(next_, served ? kLongestAfterServing : kLongest);
    next_ = std::max(2 * pause, kShortest);
    return pause;
  }

 private:
  static constexpr Duration kShortest = std::chrono::milliseconds(250);
  static constexpr Duration kLongest = std::chrono::seconds(30);
  // A replica that loads can answer the requests that wait for it.
  static constexpr Duration kLongestAfterServing = std::chrono::seconds(2);
  static constexpr Duration kHealthyTime = std::chrono::seconds(10);

  Duration next_{};
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_RESTART_BACKOFF_H_
