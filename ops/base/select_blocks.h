#ifndef LOCKSTEP_OPS_BASE_SELECT_BLOCKS_H_
#define LOCKSTEP_OPS_BASE_SELECT_BLOCKS_H_

#include <algorithm>

#include "ops/base/pool_keys.h"

namespace lockstep::ops {

// The tokens that each query attends to, as a sequence of its own whose last
// token it is. PagedAttention takes them as it takes any sequence. Both views
// are i32, and the entry of a row and a KV head is `kv_head * rows + row`.
struct SelectedPages {
  View lengths;     // [entries]
  View page_table;  // [entries, the most pages]. The unused are left alone.

  auto Fields() const { return std::tie(lengths, page_table); }
};

// Picks the blocks of InfLLM-v2 attention. `queries` is [rows, heads,
// head_dim], with an equal run of heads for each KV head of `pooled`.
//
// For a query head, a fine window weighs exp(scale * query . its mean key),
// over the sum of the same for the coarse windows. Only complete windows count.
// A weight is 0 if it is NaN or there is no coarse window. A window's score is
// the sum of its weights over the heads of a KV head. A block's is the best
// among the windows that start in it and the one before those. Of equal scores
// the earlier block wins, and neighbours often tie, since they share a window.
//
// A row's result depends on its queries and on the keys up to its position
// alone. A padding row gets one token of page 0.
class SelectBlocks
    : public OperatorBase<SelectBlocks, ConstView, ConstView, PagedBatch,
                          BlockSparsity, float, SelectedPages> {
 public:
  static constexpr std::string_view kName = "SelectBlocks";

  // A call takes its rows in turns, to bound the memory that it needs.
  struct Scratch {
    static constexpr int64_t kMostFloats = 4 << 20;
    // Room for the parts in which a head's denominator is summed.
    static constexpr int64_t kFloatsPerHead = 128;

    // For sequences of up to `longest` tokens.
    Scratch(const BlockSparsity& sparsity, int64_t rows, int64_t heads,
            int64_t kv_heads, int64_t longest)
        : windows(sparsity.fine().CountIn(static_cast<int>(longest))),
          row_floats(heads * kFloatsPerHead + kv_heads * windows),
          rows_at_once(
              std::min(rows, std::max<int64_t>(kMostFloats / row_floats, 1))) {}

    int64_t floats() const { return rows_at_once * row_floats; }
    int64_t bytes() const { return floats() * SizeOf(DType::kF32); }

    int64_t windows;
    int64_t row_floats;
    int64_t rows_at_once;
  };

  static absl::Status Check(const ConstView& queries, const ConstView& pooled,
                            const PagedBatch& batch,
                            const BlockSparsity& sparsity, float scale,
                            const SelectedPages& out) {
    constexpr int64_t kAny = Contract::kAny;
    Contract contract(queries);
    RETURN_IF_ERROR(
        CheckPooledKeys(pooled, batch, sparsity, contract).status());
    const int64_t kv_heads = pooled.size(1);
    const int64_t entries = kv_heads * queries.size(0);
    const int most_kept = sparsity.MostKeptTokens(
        static_cast<int>(batch.page_table.size(1) * kPageTokens));
    return contract
        .Rows("queries", queries, DType::kF32, {kAny, kAny, pooled.size(3)})
        .Require(kv_heads > 0 && queries.size(1) > 0 &&
                     queries.size(1) % kv_heads == 0,
                 "`queries` must have the same heads for each KV head")
        .Require(sparsity.block_size > 0 &&
                     sparsity.block_size % kPageTokens == 0 &&
                     sparsity.block_size % sparsity.kernel_stride == 0,
                 "a block must be whole pages and whole strides")
        .Require(sparsity.first_blocks >= 0 && sparsity.local_blocks > 0 &&
                     sparsity.first_blocks + sparsity.local_blocks <=
                         sparsity.kept_blocks,
                 "the first blocks and the query's own must be kept")
        .Require(scale > 0, "`scale` must be positive")
        .Rows("out.lengths", out.lengths, DType::kI32, {entries})
        .Rows("out.page_table", out.page_table, DType::kI32, {entries, kAny})
        .Require(out.page_table.size(1) * kPageTokens >= std::max(most_kept, 1),
                 "`out.page_table` is too narrow")
        .status();
  }

  static absl::Status CheckValues(const ConstView& queries,
                                  const ConstView& pooled,
                                  const PagedBatch& batch,
                                  const BlockSparsity& /*sparsity*/,
                                  float /*scale*/,
                                  const SelectedPages& /*out*/) {
    Contract contract(queries);
    return batch.CheckValues(queries.size(0), pooled.size(0), contract)
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_SELECT_BLOCKS_H_
