#ifndef LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "ops/handle.h"

// What CUDA operators and collectives need of the runtime.
namespace lockstep::ops::cuda {

// OK, or an error that names `call`. Out of memory is ResourceExhausted.
absl::Status ToStatus(cudaError_t result, std::string_view call);

// For destructors, which cannot return `result`.
void LogFailedRelease(const absl::Status& result);

// Makes `gpu` the calling thread's device.
absl::Status UseGpu(int gpu);

// The stream of `handle`, whose GPU it makes the thread's device. A null stream
// stands for the thread's own default one.
absl::StatusOr<cudaStream_t> StreamOf(const Handle& handle);

// Scratch memory for the work that the operator issues before it returns.
absl::StatusOr<std::byte*> ReserveBytes(const Handle& handle, int64_t bytes);

}  // namespace lockstep::ops::cuda

// Calls a function of the CUDA runtime, and gives its result as a status.
#define LOCKSTEP_CUDA_CALL(function, ...) \
  ::lockstep::ops::cuda::ToStatus(function(__VA_ARGS__), #function)

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_H_
