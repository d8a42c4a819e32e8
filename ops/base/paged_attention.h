#ifndef LOCKSTEP_OPS_BASE_PAGED_ATTENTION_H_
#define LOCKSTEP_OPS_BASE_PAGED_ATTENTION_H_

#include <algorithm>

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

  void Check(Contract& contract) const {
    const int64_t sequences = lengths.size(0);
    contract.Rows("lengths", lengths, DType::kI32, {Contract::kAny})
        .Rows("query_starts", query_starts, DType::kI32, {sequences + 1})
        .Rows("page_table", page_table, DType::kI32,
              {sequences, Contract::kAny});
  }

  // These three read the host's memory.

  Range RowsOf(int64_t sequence) const {
    return {*query_starts.data<int32_t>(sequence),
            *query_starts.data<int32_t>(sequence + 1)};
  }

  // The positions that any of its queries may see.
  Range SeenBy(int64_t sequence) const {
    const int64_t length = *lengths.data<int32_t>(sequence);
    const int64_t first = length - RowsOf(sequence).size();
    return {window == 0 ? 0 : std::max<int64_t>(first - window + 1, 0), length};
  }

  // For a step of `rows` rows, and a cache of `pages` pages.
  Contract& CheckValues(int64_t rows, int64_t pages, Contract& contract) const {
    contract.Starts("query_starts", query_starts, rows);
    for (int64_t i = 0; i < lengths.size(0) && contract.ok(); ++i) {
      const Range queries = RowsOf(i);
      contract.Within("lengths", lengths.Rows({i, i + 1}),
                      {queries.size(), page_table.size(1) * kPageTokens + 1});
      if (!contract.ok()) break;
      const Range seen = SeenBy(i);
      contract.Within("page_table",
                      page_table.Rows({i, i + 1}).Columns(PagesWith(seen)),
                      {0, pages});
      for (int64_t row = queries.begin;
           row < queries.end && visible_ends.present(); ++row) {
        contract.Within("visible_ends", visible_ends.Rows({row, row + 1}),
                        {seen.end - (queries.end - row) + 1, seen.end + 1});
      }
    }
    return contract;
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
    Contract contract(queries);
    contract.Rows("queries", queries, DType::kF32, {kAny, kAny, kAny})
        .RowsLike("out", out, queries)
        .Rows("kv_head_of", kv_head_of, DType::kI32, {queries.size(1)})
        .Require(scale > 0, "`scale` must be positive")
        .Require(batch.window >= 0, "`window` must not be negative");
    batch.Check(contract);
    if (batch.visible_ends.present()) {
      contract.Rows("visible_ends", batch.visible_ends, DType::kI32,
                    {queries.size(0)});
    }
    return CheckKvCache(cache, cache.size(1), queries.size(2), contract)
        .status();
  }

  static absl::Status CheckValues(const ConstView& queries,
                                  const ConstView& cache,
                                  const PagedBatch& batch,
                                  const ConstView& kv_head_of, float /*scale*/,
                                  const View& /*out*/) {
    Contract contract(queries);
    return batch.CheckValues(queries.size(0), cache.size(0), contract)
        .Within("kv_head_of", kv_head_of, {0, cache.size(1)})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_PAGED_ATTENTION_H_
