#include "ops/native/cuda/runtime.h"

#include <map>

#include "core/status_macros.h"
#include "ops/device.h"
#include "ops/native/cuda/cuda_stream.h"

namespace lockstep::ops::cuda {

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
