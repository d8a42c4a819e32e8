#include "ops/base/paged_attention.h"

#include <numbers>

#include "ops/native/cuda/head_views.h"
#include "ops/native/cuda/kernels/attention.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<PagedAttention, DeviceType::kCuda, kTunedSlot> final
    : public PagedAttention {
  absl::Status Run(const Handle& handle, const ConstView& queries,
                   const ConstView& cache, const PagedBatch& batch,
                   const ConstView& kv_head_of, const float& scale,
                   const View& out) override {
    RETURN_IF_ERROR(cuda::CheckHeadDim(kName, queries.size(2)));
    // Without pages every row is padding.
    if (queries.geometry().elements() == 0 ||
        cache.geometry().elements() == 0 ||
        batch.page_table.geometry().elements() == 0) {
      return absl::OkStatus();
    }
    const cuda::AttentionProblem problem = {
        .queries = cuda::HeadsOf<const float>(queries),
        .out = cuda::HeadsOf<float>(out),
        .cache = cuda::PagesOf(cache),
        .query_starts = batch.query_starts.data<int32_t>(),
        .lengths = batch.lengths.data<int32_t>(),
        .page_table = batch.page_table.data<int32_t>(),
        .page_table_stride = batch.page_table.stride(0),
        .visible_ends = batch.visible_ends.present()
                            ? batch.visible_ends.data<int32_t>()
                            : nullptr,
        .kv_head_of = kv_head_of.data<int32_t>(),
        .tokens = static_cast<int>(queries.size(0)),
        .sequences = static_cast<int>(batch.lengths.size(0)),
        .most_pages = static_cast<int>(batch.page_table.size(1)),
        .head_dim = static_cast<int>(queries.size(2)),
        .window = batch.window,
        .log2_scale = static_cast<float>(scale * std::numbers::log2e)};
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    if (problem.cache.format == cuda::KvFormat::kF32) {
      return cuda::ToStatus(cuda::LaunchF32Attention(problem, stream), kName);
    }
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        cuda::ReserveBytes(handle, cuda::F16AttentionScratchBytes(problem)));
    return cuda::ToStatus(cuda::LaunchF16Attention(problem, scratch, stream),
                          kName);
  }
};

LOCKSTEP_REGISTER_OPERATOR(PagedAttention, kCuda, kTunedSlot);

}  // namespace lockstep::ops
