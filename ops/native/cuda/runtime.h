#ifndef LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "ops/handle.h"
#include "ops/native/cuda/runtime_calls.h"  // IWYU pragma: export

// What a CUDA operator or collective makes of its Handle.
namespace lockstep::ops::cuda {

// The stream of `handle`, whose GPU it makes the thread's device. A null stream
// stands for the thread's own default one.
absl::StatusOr<cudaStream_t> StreamOf(const Handle& handle);

// Scratch memory for the work that the operator issues before it returns.
absl::StatusOr<std::byte*> ReserveBytes(const Handle& handle, int64_t bytes);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_RUNTIME_H_
