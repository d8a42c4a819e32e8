#include "ops/native/cuda/runtime_calls.h"

#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep::ops::cuda {

absl::Status ToStatus(cudaError_t result, std::string_view call) {
  if (result == cudaSuccess) return absl::OkStatus();
  // Otherwise the next check of the thread's last error would find it again.
  static_cast<void>(cudaGetLastError());
  return Error(result == cudaErrorMemoryAllocation
                   ? absl::StatusCode::kResourceExhausted
                   : absl::StatusCode::kInternal,
               "%s failed with %s: %s", call, cudaGetErrorName(result),
               cudaGetErrorString(result));
}

void LogFailedRelease(const absl::Status& result) {
  // After a fault every call fails, and the fault has been reported already.
  if (!result.ok()) LogDebug("%s", result.message());
}

absl::Status UseGpu(int gpu) {
  // It is asked each time, since a program that embeds us may have changed it.
  int current = 0;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaGetDevice, &current));
  return gpu == current ? absl::OkStatus()
                        : LOCKSTEP_CUDA_CALL(cudaSetDevice, gpu);
}

}  // namespace lockstep::ops::cuda
