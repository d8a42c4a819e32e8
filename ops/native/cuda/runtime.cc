#include "ops/native/cuda/runtime.h"

#include <map>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/device.h"
#include "ops/native/cuda/cuda_stream.h"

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

absl::StatusOr<cudaStream_t> StreamOf(const Handle& handle) {
  if (handle.stream == nullptr) return cudaStreamPerThread;
  return static_cast<CudaStream*>(handle.stream)->Use();
}

absl::StatusOr<std::byte*> ReserveBytes(const Handle& handle, int64_t bytes) {
  if (handle.workspace != nullptr) return handle.workspace->Reserve(bytes);
  // Streams run side by side, so they cannot share scratch memory.
  if (handle.stream != nullptr) {
    return static_cast<CudaStream*>(handle.stream)->workspace().Reserve(bytes);
  }
  int gpu = 0;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaGetDevice, &gpu));
  ASSIGN_OR_RETURN(Device* const device, FindDevice("cuda", gpu));
  thread_local std::map<int, Workspace> workspaces;
  return workspaces.try_emplace(gpu, *device).first->second.Reserve(bytes);
}

}  // namespace lockstep::ops::cuda
