#include "ops/base/paged_attention.h"

#include <limits>

#include "ops/native/cpu/simd/kv_pages.h"
#include "ops/torch/aten.h"

namespace lockstep::ops {
namespace {

// All are [heads, tokens, head_dim], and `seen` is [queries, keys].
at::Tensor Attend(const at::Tensor& queries, const at::Tensor& keys,
                  const at::Tensor& values, const at::Tensor& seen,
                  float scale) {
#if __has_include(<ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>)
  return at::scaled_dot_product_attention(
             queries.unsqueeze(0), keys.unsqueeze(0), values.unsqueeze(0), seen,
             /*dropout_p=*/0,
             /*is_causal=*/false, scale)
      .squeeze(0);
#else
  const at::Tensor scores = at::bmm(queries, keys.transpose(1, 2)) * scale;
  return at::bmm(
      scores.masked_fill(~seen, -std::numeric_limits<float>::infinity())
          .softmax(2),
      values);
#endif
}

// The keys or the values in `pages`, as [KV heads, tokens, head_dim].
at::Tensor Unpaged(const ConstView& cache, const at::Tensor& pages, int part,
                   int64_t head_dim) {
  const at::Tensor blocks =
      aten::Wrap(cache).select(2, part).index_select(0, pages).unflatten(
          2, {-1, kPanelWidth, kPanelWidth});
  // From [page, head, block, line, element] to [head, page, token, block, dim].
  const at::Tensor ordered = part == cpu::kKeys
                                 ? blocks.permute({1, 0, 4, 2, 3})
                                 : blocks.permute({1, 0, 3, 2, 4});
  return ordered.flatten(3).flatten(1, 2).narrow(2, 0, head_dim).to(at::kFloat);
}

}  // namespace

// ATen has no pages, so each sequence's keys and values are gathered first.
template <>
class Operator<PagedAttention, DeviceType::kCpu, kAtenSlot> final
    : public PagedAttention {
  absl::Status Run(const Handle& /*handle*/, const ConstView& queries,
                   const ConstView& cache, const PagedBatch& batch,
                   const ConstView& kv_head_of, const float& scale,
                   const View& out) override {
    RETURN_IF_ERROR(aten::RequireFloats(kName, cache));
    if (out.geometry().elements() == 0) return absl::OkStatus();
    return aten::Run(kName, [&] {
      for (int64_t i = 0; i < batch.lengths.size(0); ++i) {
        const Range rows = batch.RowsOf(i);
        if (rows.size() == 0) continue;
        const Range seen = batch.SeenBy(i);
        const Range pages = PagesWith(seen);
        const at::Tensor page_ids =
            aten::Wrap(batch.page_table)[i].slice(0, pages.begin, pages.end);
        const auto read = [&](int part) {
          return Unpaged(cache, page_ids, part, queries.size(2))
              .narrow(1, seen.begin % kPageTokens, seen.size())
              .index_select(0, aten::Wrap(kv_head_of));
        };
        const at::Tensor result = Attend(
            aten::Wrap(queries.Rows(rows)).transpose(0, 1), read(cpu::kKeys),
            read(cpu::kValues), Mask(batch, rows, seen), scale);
        aten::Wrap(out.Rows(rows)).copy_(result.transpose(0, 1));
      }
    });
  }

  // Which of the positions in `seen` each of a sequence's `rows` sees.
  static at::Tensor Mask(const PagedBatch& batch, Range rows, Range seen) {
    const at::Tensor keys = at::arange(seen.begin, seen.end);
    const at::Tensor own =
        at::arange(seen.end - rows.size(), seen.end).unsqueeze(1);
    const at::Tensor before_end =
        keys.lt(batch.visible_ends.present()
                    ? aten::Wrap(batch.visible_ends.Rows(rows)).unsqueeze(1)
                    : own + 1);
    return batch.window == 0 ? before_end
                             : before_end & keys.gt(own - batch.window);
  }
};

LOCKSTEP_REGISTER_OPERATOR(PagedAttention, kCpu, kAtenSlot);

}  // namespace lockstep::ops
