#ifndef LOCKSTEP_OPS_NATIVE_CUDA_NCCL_LIBRARY_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_NCCL_LIBRARY_H_

#include <nccl.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::ops::cuda {

// libnccl.so.2, opened at run time, so that only a process that forms a group
// needs it.
struct NcclLibrary {
  // Opens it once, for the life of the process. FailedPrecondition if it is
  // missing or too old. It needs no GPU. Thread-safe.
  static absl::StatusOr<const NcclLibrary*> Open();

  // OK for ncclSuccess and ncclInProgress. Otherwise an error that names
  // `call`, with NCCL's own account of it.
  absl::Status ToStatus(ncclResult_t result, std::string_view call) const;

  std::string version;  // Such as "2.28.9".

  decltype(&ncclGetErrorString) get_error_string = nullptr;
  decltype(&ncclGetLastError) get_last_error = nullptr;
  decltype(&ncclGetUniqueId) get_unique_id = nullptr;
  decltype(&ncclCommInitRankConfig) comm_init_rank_config = nullptr;
  decltype(&ncclCommGetAsyncError) comm_get_async_error = nullptr;
  decltype(&ncclCommAbort) comm_abort = nullptr;
  decltype(&ncclAllGather) all_gather = nullptr;
  decltype(&ncclAllReduce) all_reduce = nullptr;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_NCCL_LIBRARY_H_
