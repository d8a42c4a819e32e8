#ifndef LOCKSTEP_SERVICES_CLI_SUPERVISOR_H_
#define LOCKSTEP_SERVICES_CLI_SUPERVISOR_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/cli/worker_process.h"

namespace lockstep {

// The worker processes of one model. When a rank ends, the rest of its
// replica is killed. None outlives this object or this process.
//
// Any thread may call KillAll(); all else is for one thread, which must
// outlive the workers.
class Supervisor {
 public:
  // Starts `ranks` workers with `flags`, and returns the address of rank 0.
  absl::StatusOr<std::string> StartReplica(
      int ranks, const std::vector<std::string>& flags);

  // Waits until all replicas serve. Fails as soon as any rank does, with that
  // rank's error.
  absl::Status AwaitReady(std::chrono::steady_clock::time_point deadline);

  // Blocks while any replica lives, logging those that end as `model`'s. The
  // error says what ended the last.
  absl::Status AwaitEnd(const std::string& model);

  // Returns once all workers are gone. The calls above then fail with
  // Cancelled.
  void KillAll();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Replica {
    std::vector<std::unique_ptr<WorkerProcess>> ranks;
    bool alive = true;
  };

  absl::Status ReadReports(Lock& lock, Clock::time_point deadline);
  absl::Status EndFailedReplica(Lock& lock);
  absl::Status EndReplica(Lock& lock, size_t index);

  std::mutex mutex_;  // Released only while waiting for reports.
  std::vector<Replica> replicas_;
  bool killed_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_SUPERVISOR_H_
