#ifndef LOCKSTEP_OPS_BASE_WRITE_KV_H_
#define LOCKSTEP_OPS_BASE_WRITE_KV_H_

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Adds the demands on a KV `cache` to `contract`.
inline Contract& CheckKvCache(const ConstView& cache, int64_t kv_heads,
                              int64_t head_dim, Contract& contract) {
  return contract
      .Require(cache.dtype() == DType::kF32 || cache.dtype() == DType::kF16,
               "`cache` must be f32 or f16")
      .Exactly("cache", cache,
               KvCacheGeometry(cache.dtype(), cache.size(0), kv_heads, head_dim,
                               cache.device()));
}

// Stores `keys` and `values` of [tokens, kv_heads, head_dim] in `cache`. Token
// i goes to `slots[i]`, which is page * kPageTokens + its place in the page.
// An f16 cache saturates instead of overflowing.
class WriteKv
    : public OperatorBase<WriteKv, ConstView, ConstView, ConstView, View> {
 public:
  static constexpr std::string_view kName = "WriteKv";
  // The slot of a row that only pads a batch. It is stored nowhere.
  static constexpr int32_t kNoSlot = -1;

  static absl::Status Check(const ConstView& keys, const ConstView& values,
                            const ConstView& slots, const View& cache) {
    constexpr int64_t kAny = Contract::kAny;
    Contract contract(keys);
    contract.Rows("keys", keys, DType::kF32, {kAny, kAny, kAny})
        .RowsLike("values", values, keys)
        .Rows("slots", slots, DType::kI32, {keys.size(0)});
    return CheckKvCache(cache, keys.size(1), keys.size(2), contract).status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_WRITE_KV_H_
