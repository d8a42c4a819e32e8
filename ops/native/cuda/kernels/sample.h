#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SAMPLE_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SAMPLE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// The arguments of Sample.
struct SampleProblem {
  Matrix<const float> logits;
  const float* temperatures;
  const int32_t* top_k;
  const float* top_p;
  const float* min_p;
  Matrix<const uint32_t> seeds;
  const int32_t* positions;
  int32_t* out;
  int32_t no_token;
};

// What LaunchSample() needs: a byte for every 16 logits.
int64_t SampleScratchBytes(const SampleProblem& problem);

cudaError_t LaunchSample(const SampleProblem& problem, std::byte* scratch,
                         cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SAMPLE_H_
