#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_WORKER_PROCESS_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_WORKER_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/file.h"

namespace lockstep {

// What a worker writes to --report-fd: rank 0 this once it serves, and then any
// rank the text of the error that ends it.
inline constexpr std::string_view kReadyReport = "ready\n";

// A rank's error may be only the echo of a peer's death, and arrive first. That
// death has this long to show.
inline constexpr std::chrono::milliseconds kEchoWindow{200};

// A `lockstep worker` child of this process. Destroying it kills and reaps it.
// Thread-compatible.
class WorkerProcess {
 public:
  struct Place {
    int rank = 0;
    int group_size = 1;
    std::string address;  // Where rank 0 listens, or where another calls it.
  };

  // The kernel kills the child when the calling thread ends, however it ends.
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(
      const Place& place, const std::vector<std::string>& flags);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // Waits until one of `workers` reports something or ends, and takes in the
  // news of all that have any. False if `deadline` or a signal came first.
  // `lock` guards the workers, and is released for the wait.
  static absl::StatusOr<bool> AwaitReports(
      std::span<WorkerProcess* const> workers,
      std::unique_lock<std::mutex>& lock,
      std::chrono::steady_clock::time_point deadline);

  bool ready() const { return report_.starts_with(kReadyReport); }
  bool ended() const { return ended_; }
  // Whether a signal such as SIGSTOP holds it now.
  bool IsStopped() const;
  // Empty unless the worker has reported one.
  std::string_view error() const;

  // Does not wait. It works on a stopped process too.
  void Kill() const;
  void Signal(int signal) const;
  // Waits for the end, and describes it, as in "exited with status 1".
  const std::string& Reap();
  // Waits for the end, and says whether it came with status 0.
  bool Succeeded();
  // As "failed: " and the reported error, or failing that as Reap() does.
  std::string DescribeFailure();

 private:
  WorkerProcess(pid_t pid, FileDescriptor reports);

  void ReadReport();

  const pid_t pid_;
  const FileDescriptor reports_;
  std::string report_;
  bool ended_ = false;
  std::string ending_;  // Empty until reaped.
  bool succeeded_ = false;
};

using ChildWorker = std::unique_ptr<WorkerProcess>;

// Kills all before it waits for any, so that they end side by side.
void KillAndReap(std::span<const ChildWorker> workers);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_WORKER_PROCESS_H_
