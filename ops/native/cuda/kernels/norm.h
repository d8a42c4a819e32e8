#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NORM_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NORM_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace lockstep::ops::cuda {

// A tensor of [rows, heads, width].
template <typename T>
struct HeadRows {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t head_stride = 0;

  constexpr T* At(int row, int head) const {
    return data + row * row_stride + head * head_stride;
  }
};

// Norm, or AddNorm if there is a residual.
struct NormArguments {
  int rows;
  int heads;
  int width;
  HeadRows<const float> x;
  HeadRows<float> residual;
  HeadRows<float> out;
  bool subtracts_mean;
  float epsilon;
  const float* weight;
  const float* bias;  // Null if absent.
};

// The order of a row's sums depends on the width alone.
cudaError_t LaunchNorm(const NormArguments& arguments, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_NORM_H_
