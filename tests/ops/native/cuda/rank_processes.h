#ifndef LOCKSTEP_TESTS_OPS_NATIVE_CUDA_RANK_PROCESSES_H_
#define LOCKSTEP_TESTS_OPS_NATIVE_CUDA_RANK_PROCESSES_H_

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/collectives/shared_memory.h"
#include "ops/device.h"

namespace lockstep::ops {

inline constexpr std::chrono::milliseconds kPatient(120'000);

struct GroupPlan {
  int ranks = 2;
  std::chrono::milliseconds step_timeout = kPatient;
  // Otherwise ranks take the GPUs in turn, and one that finds none left poses
  // as another host, as NCCL then demands.
  bool all_on_one_gpu = false;
};

// Makes a process rank 0 of a group, and starts the program anew for each other
// rank, to run the same test. A fork could not use CUDA, and threads could not
// share a GPU. So a process can start one group in each test.
class RankProcesses {
 public:
  // `test` is its full name. In the other ranks this joins the group.
  static absl::StatusOr<std::unique_ptr<RankProcesses>> Start(
      const std::string& test, const GroupPlan& plan);

  RankProcesses(const RankProcesses&) = delete;
  RankProcesses& operator=(const RankProcesses&) = delete;
  // Kills the ranks that are left.
  ~RankProcesses();

  Device& device() const { return *device_; }
  const std::shared_ptr<HostCommunicator>& host() const { return host_; }
  const std::string& group_id() const { return group_id_; }

  // For rank 0: waits until another has exited or stopped itself, and gives its
  // status as waitpid() does.
  int Await(int rank);

 private:
  RankProcesses() = default;

  absl::Status Lead(const std::string& test, const GroupPlan& plan);
  absl::Status Follow(const std::string& invitation);

  Device* device_ = nullptr;
  std::shared_ptr<HostCommunicator> host_;
  std::string group_id_;
  std::vector<pid_t> others_;  // From rank 1 on. Zero for one that has exited.
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_TESTS_OPS_NATIVE_CUDA_RANK_PROCESSES_H_
