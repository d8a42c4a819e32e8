// PoolKeys and SelectBlocks.

#include "ops/native/cuda/kernels/sparse_blocks.h"

#include <algorithm>
#include <numbers>

#include "ops/base/select_blocks.h"
#include "ops/native/cuda/head_views.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

static_assert(cuda::kDenominatorFloats ==
              SelectBlocks::Scratch::kFloatsPerHead);

template <typename Float, typename Byte>
cuda::PooledBatch<Float> PooledBatchOf(const PagedBatch& batch,
                                       const BlockSparsity& sparsity,
                                       const BasicView<Byte>& pooled) {
  return {.query_starts = batch.query_starts.data<int32_t>(),
          .lengths = batch.lengths.data<int32_t>(),
          .page_table = cuda::MatrixOf<const int32_t>(batch.page_table),
          .sparsity = sparsity,
          .pooled = pooled.template data<float>(),
          .kv_heads = static_cast<int>(pooled.size(1)),
          .head_dim = static_cast<int>(pooled.size(3))};
}

}  // namespace

template <>
class Operator<PoolKeys, DeviceType::kCuda, kTunedSlot> final
    : public PoolKeys {
  absl::Status Run(const Handle& handle, const ConstView& cache,
                   const PagedBatch& batch, const int64_t& rows,
                   const BlockSparsity& sparsity, const View& pooled) override {
    RETURN_IF_ERROR(cuda::CheckHeadDim(kName, pooled.size(3)));
    if (pooled.geometry().elements() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::KeyPooling pooling = {
        PooledBatchOf<float>(batch, sparsity, pooled), cuda::PagesOf(cache),
        static_cast<int>(rows)};
    return cuda::ToStatus(cuda::LaunchPoolKeys(pooling, stream), kName);
  }
};

template <>
class Operator<SelectBlocks, DeviceType::kCuda, kTunedSlot> final
    : public SelectBlocks {
  absl::Status Run(const Handle& handle, const ConstView& queries,
                   const ConstView& pooled, const PagedBatch& batch,
                   const BlockSparsity& sparsity, const float& scale,
                   const SelectedPages& out) override {
    RETURN_IF_ERROR(cuda::CheckHeadDim(kName, pooled.size(3)));
    const int64_t rows = queries.size(0);
    const Scratch scratch(sparsity, rows, queries.size(1), pooled.size(1),
                          batch.page_table.size(1) * kPageTokens);
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    ASSIGN_OR_RETURN(std::byte* const memory,
                     cuda::ReserveBytes(handle, scratch.bytes()));
    cuda::BlockSelection turn = {
        PooledBatchOf<const float>(batch, sparsity, pooled),
        cuda::HeadsOf<const float>(queries),
        static_cast<float>(scale * std::numbers::log2e),
        out.lengths.data<int32_t>(), cuda::MatrixOf<int32_t>(out.page_table)};
    turn.denominators = reinterpret_cast<float*>(memory);
    turn.scores = turn.denominators + scratch.rows_at_once * queries.size(1) *
                                          Scratch::kFloatsPerHead;
    turn.most_windows = static_cast<int>(scratch.windows);
    for (; turn.first_row < rows; turn.first_row += turn.rows) {
      turn.rows = static_cast<int>(
          std::min(rows - turn.first_row, scratch.rows_at_once));
      RETURN_IF_ERROR(
          cuda::ToStatus(cuda::LaunchSelectBlocks(turn, stream), kName));
    }
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(PoolKeys, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(SelectBlocks, kCuda, kTunedSlot);

}  // namespace lockstep::ops
