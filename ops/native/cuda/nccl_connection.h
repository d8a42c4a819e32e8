#ifndef LOCKSTEP_OPS_NATIVE_CUDA_NCCL_CONNECTION_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_NCCL_CONNECTION_H_

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/collectives/host_communicator.h"
#include "ops/collectives/watchdog.h"
#include "ops/native/cuda/nccl_library.h"
#include "ops/stream.h"

namespace lockstep::ops::cuda {

// Owns a non-blocking NCCL communicator, and bounds every wait on it. An error
// here fails `host`, and a failure of `host` ends any wait here.
// Thread-compatible.
class NcclConnection {
 public:
  static absl::StatusOr<std::string> NewId();

  // Until Joined(), waits last up to `join_timeout`, and afterwards as long as
  // those of `host`.
  NcclConnection(const NcclLibrary& nccl, int gpu, HostCommunicator& host,
                 std::chrono::milliseconds join_timeout,
                 std::chrono::milliseconds close_timeout);

  // All ranks call it together, once, with the same `id`.
  absl::Status Join(std::string_view id);
  void Joined();

  // These return once the collective is on `stream`. A word has 32 bits.
  absl::Status AllGather(const void* own, void* all, int64_t words_per_rank,
                         cudaStream_t stream);
  absl::Status Sum(void* values, int64_t count, ncclDataType_t type,
                   cudaStream_t stream);

  // As in Communicator.
  absl::Status Await(Event& event);
  void Close() { watchdog_.Finish(); }

  // Call it around a wait on `host`, which the watchdog cannot see.
  void FeedWatchdog() { watchdog_.Feed(); }

 private:
  // Makes a call, and waits until NCCL is ready for the next.
  absl::Status Issue(std::string_view name,
                     absl::FunctionRef<ncclResult_t()> call);
  // False while the last call is in progress, even in a group that has failed:
  // NCCL's thread may still use the stream. The watchdog ends that wait.
  absl::StatusOr<bool> Ready(std::string_view last_call);
  absl::Status Check(ncclResult_t result, std::string_view call) const;
  absl::Status PollUntil(absl::FunctionRef<absl::StatusOr<bool>()> done);
  absl::Status Fail(absl::Status reason);
  void AbortNccl();

  const NcclLibrary& nccl_;
  const int gpu_;
  HostCommunicator& host_;
  const std::chrono::milliseconds join_timeout_;
  bool joining_ = true;

  // No thread may be inside NCCL when another aborts it. Under this lock,
  // `comm_` stays valid for as long as `host_` is healthy.
  std::mutex mutex_;
  ncclComm_t comm_ = nullptr;
  Watchdog watchdog_;  // Last: it uses all of the above.
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_NCCL_CONNECTION_H_
