#include "ops/native/cuda/kernels/copies.h"
#include "ops/native/cuda/kernels/quad.cuh"

namespace lockstep::ops::cuda {
namespace {

// It runs once for each weight, behind a far slower copy from the host.
template <typename Bits>
__global__ void PackWeightsKernel(PackWeightsArguments arguments) {
  const auto weights = arguments.weights.As<const Bits>();
  const auto packed = arguments.packed.As<Bits>();
  const int row = OwnRow();
  const int first = OwnColumn();
  if (first >= packed.columns) return;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const bool present = row < weights.rows && first + i < weights.columns;
    packed.Row(row)[first + i] = present ? weights.Row(row)[first + i] : 0;
  }
}

template <typename T>
__global__ void EmbeddingKernel(EmbeddingArguments arguments) {
  const auto& [ids, dtype, table, first_id, end_id, out] = arguments;
  const int column = OwnColumn();
  if (column >= out.columns) return;
  const int64_t id = ids[OwnRow()];
  float4 values = {};
  if (first_id <= id && id < end_id) {
    // The table's rows are padded to whole quads.
    const T* const quad = table.As<const T>().Row(id - first_id) + column;
    values = {quad[0], quad[1], quad[2], quad[3]};
  }
  StoreQuad(values, out.Row(OwnRow()), column, out.columns);
}

__global__ void SelectRowsKernel(SelectRowsArguments arguments) {
  const auto& [x, rows, out] = arguments;
  const int column = OwnColumn();
  StoreQuad(LoadQuad(x.Row(rows[OwnRow()]), column, x.columns),
            out.Row(OwnRow()), column, out.columns);
}

__global__ void FeedTokensKernel(FeedTokensArguments arguments) {
  const auto& [sampled, tokens, count] = arguments;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count && tokens[i] < 0) tokens[i] = max(sampled[-1 - tokens[i]], 0);
}

}  // namespace

cudaError_t LaunchPackWeights(const PackWeightsArguments& arguments,
                              cudaStream_t stream) {
  return Launch(arguments.dtype == DType::kF32 ? PackWeightsKernel<uint32_t>
                                               : PackWeightsKernel<uint16_t>,
                ThreadPerQuad(arguments.packed.rows, arguments.packed.columns),
                stream, arguments);
}

cudaError_t LaunchEmbedding(const EmbeddingArguments& arguments,
                            cudaStream_t stream) {
  const DType dtype = arguments.dtype;
  return Launch(dtype == DType::kBf16  ? EmbeddingKernel<__nv_bfloat16>
                : dtype == DType::kF16 ? EmbeddingKernel<__half>
                                       : EmbeddingKernel<float>,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

cudaError_t LaunchSelectRows(const SelectRowsArguments& arguments,
                             cudaStream_t stream) {
  return Launch(SelectRowsKernel,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

cudaError_t LaunchFeedTokens(const FeedTokensArguments& arguments,
                             cudaStream_t stream) {
  constexpr int kThreads = 128;
  return Launch(FeedTokensKernel,
                {dim3(PartsToCover(arguments.count, kThreads)), kThreads},
                stream, arguments);
}

}  // namespace lockstep::ops::cuda
