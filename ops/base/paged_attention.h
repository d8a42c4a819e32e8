#ifndef LOCKSTEP_OPS_BASE_PAGED_ATTENTION_H_
#define LOCKSTEP_OPS_BASE_PAGED_ATTENTION_H_

#include "ops/base/write_kv.h"
#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// The sequences of a step, all as i32. A sequence's queries are its last
// tokens, and its keys and values are already in the cache. One that only pads
// a batch has no queries and length 0. Pages past a length are never read.
struct PagedBatch {
  ConstView query_starts;  // [sequences + 1]: its first row of the queries.
  ConstView lengths;       // [sequences]: its tokens, the queries included.
  ConstView page_table;    // [sequences, the most pages]: its pages in order.

  // [tokens]: the position before which each query's keys end. It is past the
  // query's own, and at most its sequence's length. If absent, a query sees up
  // to its own position.
  ConstView visible_ends;
  // Unless it is 0, a query sees no key `window` or more positions before it,
  // whatever its visible end. Pages that no query sees are never read.
  int32_t window = 0;

  auto Fields() const {
    return std::tie(query_starts, lengths, page_table, visible_ends, window);
  }
};

// Attention of `queries` of [tokens, heads, head_dim], for prefill and
// decode alike. Query head h reads KV head `kv_head_of[h]`, and scores are
// multiplied by `scale`.
//
// A row's bits depend on its query and on the keys and values that it sees,
// with their positions, alone. Other slots may hold anything, NaN included.
// Rows from `query_starts[sequences]` on are padding: their queries and visible
// ends may hold anything, and their results are unspecified.
class PagedAttention : public OperatorBase<PagedAttention, ConstView, ConstView,
                                           PagedBatch, ConstView, float, View> {
 public:
  static constexpr std::string_view kName = "PagedAttention";

  static absl::Status Check(const ConstView& queries, const ConstView& cache,
                            const PagedBatch& batch,
                            const ConstView& kv_head_of, float scale,
                            const View& out) {
    constexpr int64_t kAny = Contract::kAny;
    const int64_t sequences = batch.lengths.size(0);
    Contract contract(queries);
    contract.Rows("queries", queries, DType::kF32, {kAny, kAny, kAny})
        .RowsLike("out", out, queries)
        .Rows("lengths", batch.lengths, DType::kI32, {kAny})
        .Rows("query_starts", batch.query_starts, DType::kI32, {sequences + 1})
        .Rows("page_table", batch.page_table, DType::kI32, {sequences, kAny})
        .Rows("kv_head_of", kv_head_of, DType::kI32, {queries.size(1)})
        .Require(scale > 0, "`scale` must be positive")
        .Require(batch.window >= 0, "`window` must not be negative");
    if (batch.visible_ends.present()) {
      contract.Rows("visible_ends", batch.visible_ends, DType::kI32,
                    {queries.size(0)});
    }
    return CheckKvCache(cache, cache.size(1), queries.size(2), contract)
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_PAGED_ATTENTION_H_
