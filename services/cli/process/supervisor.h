#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_SUPERVISOR_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_SUPERVISOR_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/cli/process/restart_backoff.h"
#include "services/cli/process/worker_process.h"

namespace lockstep {

// The worker processes of one model. When a rank ends, the rest of its
// replica is killed. None outlives this object or this process.
//
// Any thread may call KillAll() and NoteAbsent(); all else is for one thread,
// which must outlive the workers.
class Supervisor {
 public:
  // Starts `ranks` workers with `flags`, and returns the address of rank 0.
  absl::StatusOr<std::string> StartReplica(
      int ranks, const std::vector<std::string>& flags);

  // Waits until all replicas serve. Fails as soon as any rank does, with that
  // rank's error.
  absl::Status AwaitReady(std::chrono::steady_clock::time_point deadline);

  struct RestartPolicy {
    std::string model;  // For the log.
    std::chrono::milliseconds load_timeout;
    std::function<absl::Status()> check;  // An error puts a restart off.
  };

  // Starts each replica that fails again, at its address, with back-off. It
  // returns only if it cannot watch them, or after KillAll().
  absl::Status KeepRunning(const RestartPolicy& policy);

  // Says that the router has no connection to `address`. If the replica there
  // has been ready for `patience`, its rank 0 is taken for frozen and killed.
  // So is one that loads, once a rank of it has been stopped for as long.
  void NoteAbsent(const std::string& address,
                  std::chrono::milliseconds patience);

  // Returns once all workers are gone. The calls above then fail with
  // Cancelled.
  void KillAll();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Replica {
    bool running() const { return !ranks.empty(); }

    int size = 0;
    std::string address;
    std::vector<std::string> flags;

    std::vector<ChildWorker> ranks;
    std::optional<Clock::time_point> ready_since;
    std::optional<Clock::time_point> stopped_since;  // While it loads.
    std::string killed_because;  // Empty unless this object killed rank 0.
    // When to start it if it does not run, or to give up its reload.
    Clock::time_point due = Clock::time_point::max();
    RestartBackoff backoff;
  };

  static absl::Status Launch(Replica& replica);
  static void Condemn(Replica& replica, std::string reason);
  absl::Status ReadReports(Lock& lock, Clock::time_point deadline);
  absl::Status EndIfFailed(Lock& lock, size_t index);
  absl::Status Tend(Lock& lock, size_t index, const RestartPolicy& policy);

  std::mutex mutex_;  // Released only while waiting.
  std::condition_variable on_killed_;
  std::vector<Replica> replicas_;
  bool killed_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_SUPERVISOR_H_
