#include "ops/native/cuda/kernels/narrow.h"
#include "ops/native/cuda/kernels/quad.cuh"

namespace lockstep::ops::cuda {
namespace {

struct NarrowArguments {
  Matrix<const float> from;
  Matrix<void> to;
  const int32_t* picked_rows;
};

template <typename T>
__global__ void NarrowKernel(NarrowArguments arguments) {
  const auto& [from, to, picked_rows] = arguments;
  const int column = OwnColumn();
  if (column >= to.columns) return;
  const int row = picked_rows == nullptr ? OwnRow() : picked_rows[OwnRow()];
  const float4 x = LoadQuad(from.Row(row), column, from.columns);
  T* const quad = to.As<T>().Row(OwnRow()) + column;
  if constexpr (std::is_same_v<T, float>) {
    *reinterpret_cast<float4*>(quad) = x;
  } else {
    *reinterpret_cast<uint2*>(quad) = {PackSaturated<T>(x.x, x.y),
                                       PackSaturated<T>(x.z, x.w)};
  }
}

}  // namespace

cudaError_t LaunchNarrow(const Matrix<const float>& from, DType dtype, void* to,
                         int padded_columns, cudaStream_t stream,
                         const int32_t* picked_rows) {
  return Launch(
      dtype == DType::kBf16  ? NarrowKernel<__nv_bfloat16>
      : dtype == DType::kF16 ? NarrowKernel<__half>
                             : NarrowKernel<float>,
      ThreadPerQuad(from.rows, padded_columns), stream,
      {from, {to, padded_columns, from.rows, padded_columns}, picked_rows});
}

}  // namespace lockstep::ops::cuda
