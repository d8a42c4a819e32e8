#ifndef LOCKSTEP_SERVICES_CLI_PROCESS_METRICS_HUB_H_
#define LOCKSTEP_SERVICES_CLI_PROCESS_METRICS_HUB_H_

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/file.h"
#include "telemetry/exposition.h"

namespace lockstep {

// Puts the series of this process's workers in its own /metrics. Its socket has
// no name: children inherit it, and no other process can reach it.
//
// Each question goes to all workers at once. One that is late is represented by
// its last answer, and is not waited for again until it has caught up.
// Thread-safe.
class MetricsHub {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsHub>> Open();

  // Has a `lockstep worker` child report here.
  std::string worker_flag() const;

  // How many workers say that they are ready. A frozen one soon does not count.
  int CountReady();

 private:
  using Clock = std::chrono::steady_clock;

  struct Link {
    void Ask();
    void Receive();

    FileDescriptor socket;  // Invalid once the worker has gone.
    std::optional<Clock::time_point> asked;  // Set until the answer is whole.
    std::string arriving;
    bool ready = false;
    std::string snapshot;
  };

  MetricsHub(FileDescriptor own_end, FileDescriptor workers_end);

  std::vector<std::string> Snapshots();
  void Refresh();
  void AwaitAnswers();

  const FileDescriptor own_end_;
  const FileDescriptor workers_end_;
  std::mutex mutex_;
  std::vector<Link> links_;
  const telemetry::ExtraMetrics merged_;  // Last: it calls Snapshots().
};

// A worker's end. It answers the hub behind the inherited descriptor `hub_fd`,
// on a thread that lasts as long as the process.
absl::Status ReportToMetricsHub(int hub_fd, std::function<bool()> is_ready);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PROCESS_METRICS_HUB_H_
