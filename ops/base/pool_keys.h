#ifndef LOCKSTEP_OPS_BASE_POOL_KEYS_H_
#define LOCKSTEP_OPS_BASE_POOL_KEYS_H_

#include "ops/base/paged_attention.h"
#include "ops/block_sparsity.h"

namespace lockstep::ops {

static_assert(KeyWindows::kTokensInPage == kPageTokens);

// One layer's pooled keys, on the same pages as its KV cache.
inline Geometry PooledKeysGeometry(const BlockSparsity& sparsity, int64_t pages,
                                   int64_t kv_heads, int64_t head_dim,
                                   DeviceType device) {
  const int slots = sparsity.HasWindows() ? sparsity.coarse().end_slot() : 0;
  return {DType::kF32, {pages, kv_heads, slots, head_dim}, device};
}

// Adds the demands that PoolKeys and SelectBlocks share to `contract`.
inline Contract& CheckPooledKeys(const ConstView& pooled,
                                 const PagedBatch& batch,
                                 const BlockSparsity& sparsity,
                                 Contract& contract) {
  if (!sparsity.HasWindows()) {
    return contract.Require(false,
                            "windows need a size and a stride from 1 to 2^20");
  }
  batch.Check(contract);
  return contract
      .Require(!batch.visible_ends.present() && batch.window == 0,
               "`batch` must be plainly causal")
      .Exactly("pooled", pooled,
               PooledKeysGeometry(sparsity, pooled.size(0), pooled.size(1),
                                  pooled.size(3), pooled.device()));
}

// Writes to `pooled` the mean key of each fine and coarse window whose last
// token is a query of `batch`. The step has `rows` rows, padding included.
//
// It reads the keys from `cache`, so a mean has the same bits however its
// tokens were spread over steps.
class PoolKeys : public OperatorBase<PoolKeys, ConstView, PagedBatch, int64_t,
                                     BlockSparsity, View> {
 public:
  static constexpr std::string_view kName = "PoolKeys";

  static absl::Status Check(const ConstView& cache, const PagedBatch& batch,
                            int64_t rows, const BlockSparsity& sparsity,
                            const View& pooled) {
    Contract contract(cache);
    CheckPooledKeys(pooled, batch, sparsity, contract)
        .Require(rows >= 0, "`rows` must not be negative")
        .Require(pooled.size(0) == cache.size(0),
                 "`pooled` must have the pages of `cache`");
    return CheckKvCache(cache, pooled.size(1), pooled.size(3), contract)
        .status();
  }

  static absl::Status CheckValues(const ConstView& cache,
                                  const PagedBatch& batch, int64_t rows,
                                  const BlockSparsity& /*sparsity*/,
                                  const View& /*pooled*/) {
    Contract contract(cache);
    return batch.CheckValues(rows, cache.size(0), contract).status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_POOL_KEYS_H_
