#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_EXPERTS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_EXPERTS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

// The kernels of RouteTokens, GroupByExpert and CombineExperts.
namespace lockstep::ops::cuda {

struct RouteArguments {
  Matrix<const float> logits;
  bool renormalize;
  Matrix<int32_t> chosen;  // At most a column for each lane of a warp.
  Matrix<float> weights;
};

cudaError_t LaunchRoute(const RouteArguments& arguments, cudaStream_t stream);

struct GroupArguments {
  Matrix<const int32_t> chosen;  // Dense.
  int experts;
  int32_t* offsets;
  int32_t* tokens;
  int32_t* places;
};

cudaError_t LaunchGroup(const GroupArguments& arguments, cudaStream_t stream);

struct CombineArguments {
  Matrix<const float> terms;
  Matrix<const int32_t> places;
  Matrix<const float> weights;
  Matrix<const float> shared;  // May be null.
  Matrix<const float> shared_weights;
  Matrix<float> out;
};

cudaError_t LaunchCombine(const CombineArguments& arguments,
                          cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_EXPERTS_H_
