#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_COPIES_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_COPIES_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

// The kernels that only move values. ops/base/ has their contracts.
namespace lockstep::ops::cuda {

struct SelectRowsArguments {
  Matrix<const float> x;
  const int32_t* rows;
  Matrix<float> out;
};

cudaError_t LaunchSelectRows(const SelectRowsArguments& arguments,
                             cudaStream_t stream);

struct FeedTokensArguments {
  const int32_t* sampled;
  int32_t* tokens;
  int count;
};

cudaError_t LaunchFeedTokens(const FeedTokensArguments& arguments,
                             cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_COPIES_H_
