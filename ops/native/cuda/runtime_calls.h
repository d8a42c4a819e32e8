#ifndef LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_CALLS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_CALLS_H_

#include <cuda_runtime_api.h>

#include <string_view>

#include "absl/status/status.h"

// Calls to the CUDA runtime, with their results as statuses.
namespace lockstep::ops::cuda {

// OK, or an error that names `call`. Out of memory is ResourceExhausted.
absl::Status ToStatus(cudaError_t result, std::string_view call);

// For destructors, which cannot return `result`.
void LogFailedRelease(const absl::Status& result);

// Makes `gpu` the calling thread's device.
absl::Status UseGpu(int gpu);

}  // namespace lockstep::ops::cuda

// Calls a function of the CUDA runtime, and gives its result as a status.
#define LOCKSTEP_CUDA_CALL(function, ...) \
  ::lockstep::ops::cuda::ToStatus(function(__VA_ARGS__), #function)

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_CALLS_H_
