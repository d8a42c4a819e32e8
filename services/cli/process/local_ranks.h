#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_LOCAL_RANKS_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_LOCAL_RANKS_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "services/cli/process/worker_process.h"

namespace lockstep {

// The ranks of one pod, which end together and are not started again.
//
// One thread adds them all and then calls Await(), during which any other may
// call Signal() and Stop().
class LocalRanks {
 public:
  explicit LocalRanks(int first_rank) : first_rank_(first_rank) {}

  // In the order of their ranks.
  absl::Status Add(const WorkerProcess::Place& place,
                   const std::vector<std::string>& flags);

  // Until all have exited with status 0, or one has failed. None is left then.
  absl::Status Await();

  void Signal(int signal);

  // Ends all, and Await() succeeds.
  void Stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  absl::Status ReadReportsUntil(
      Lock& lock, std::optional<std::chrono::milliseconds> silence,
      const std::function<bool()>& done);
  int RankOf(const ChildWorker& child) const;
  absl::Status Blame(const ChildWorker& child) const;
  absl::Status Outcome(const ChildWorker& first_to_end) const;

  const int first_rank_;
  std::mutex mutex_;  // Released only while waiting.
  std::condition_variable changed_;
  std::vector<ChildWorker> children_;
  bool stopped_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_LOCAL_RANKS_H_
