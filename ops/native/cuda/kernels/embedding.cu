#include "ops/native/cuda/kernels/embedding.h"
#include "ops/native/cuda/kernels/quad.cuh"
#include "ops/native/cuda/kernels/quantized_block.cuh"

namespace lockstep::ops::cuda {
namespace {

// The table's rows are padded to whole quads.
template <typename T>
__device__ float4 ReadFloats(const Matrix<const void>& table, int64_t row,
                             int column) {
  const T* const quad = table.As<const T>().Row(row) + column;
  return {quad[0], quad[1], quad[2], quad[3]};
}

template <DType kFormat>
__device__ float4 ReadQuantized(const Matrix<const void>& table, int64_t row,
                                int column) {
  const int output = row % kBlockOutputs;
  const auto& block = reinterpret_cast<const QuantizedBlock<kFormat>*>(
      table.As<const std::byte>().Row(row - output))[column / kBlockInputs];
  const auto at = [&](int i) {
    return block.Weight(output, column % kBlockInputs + i);
  };
  return {at(0), at(1), at(2), at(3)};
}

template <DType kType>
__device__ float4 ReadQuad(const Matrix<const void>& table, int64_t row,
                           int column) {
  if constexpr (kType == DType::kBf16) {
    return ReadFloats<__nv_bfloat16>(table, row, column);
  } else if constexpr (kType == DType::kF16) {
    return ReadFloats<__half>(table, row, column);
  } else if constexpr (kType == DType::kF32) {
    return ReadFloats<float>(table, row, column);
  } else {
    return ReadQuantized<kType>(table, row, column);
  }
}

template <DType kType>
__global__ void EmbeddingKernel(EmbeddingArguments arguments) {
  const auto& [ids, dtype, table, first_id, end_id, out] = arguments;
  const int column = OwnColumn();
  if (column >= out.columns) return;
  const int64_t id = ids[OwnRow()];
  float4 values = {};
  if (first_id <= id && id < end_id) {
    values = ReadQuad<kType>(table, id - first_id, column);
  }
  StoreQuad(values, out.Row(OwnRow()), column, out.columns);
}

}  // namespace

cudaError_t LaunchEmbedding(const EmbeddingArguments& arguments,
                            cudaStream_t stream) {
  const DType dtype = arguments.dtype;
  return Launch(dtype == DType::kBf16   ? EmbeddingKernel<DType::kBf16>
                : dtype == DType::kF16  ? EmbeddingKernel<DType::kF16>
                : dtype == DType::kInt8 ? EmbeddingKernel<DType::kInt8>
                : dtype == DType::kInt4 ? EmbeddingKernel<DType::kInt4>
                                        : EmbeddingKernel<DType::kF32>,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

}  // namespace lockstep::ops::cuda
