#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PATCHES_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PATCHES_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

// The kernels over the patches of an image. ops/base/ has their contracts.
namespace lockstep::ops::cuda {

struct CutPatchesArguments {
  Matrix<const uint32_t> pixels;
  int side;
  const float* scales;
  const float* offsets;
  Matrix<float> out;
};

cudaError_t LaunchCutPatches(const CutPatchesArguments& arguments,
                             cudaStream_t stream);

struct AveragePoolArguments {
  Matrix<const float> x;
  int across;
  int side;
  Matrix<float> out;
};

cudaError_t LaunchAveragePool(const AveragePoolArguments& arguments,
                              cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PATCHES_H_
