#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ADJUST_LOGITS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ADJUST_LOGITS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// A table of tokens, and the span of it that each row has.
struct TokenSpans {
  Matrix<const int32_t> spans;
  const int32_t* tokens;
};

struct AdjustLogitsArguments {
  Matrix<const float> logits;
  TokenSpans biased;
  const float* biases;
  TokenSpans penalized;
  Matrix<const float> penalties;
  Matrix<float> out;
};

cudaError_t LaunchAdjustLogits(const AdjustLogitsArguments& arguments,
                               cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ADJUST_LOGITS_H_
