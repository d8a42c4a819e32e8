#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NORM_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NORM_H_

#include <cuda_runtime_api.h>

#include "ops/native/cuda/kernels/heads.h"

namespace lockstep::ops::cuda {

// Norm, or AddNorm if there is a residual.
struct NormArguments {
  int rows;
  int heads;
  int width;
  Heads<const float> x;
  Heads<float> residual;
  Heads<float> out;
  bool subtracts_mean;
  float epsilon;
  const float* weight;
  const float* bias;  // Null if absent.
};

// The order of a row's sums depends on the width alone.
cudaError_t LaunchNorm(const NormArguments& arguments, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NORM_H_
