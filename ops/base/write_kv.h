#ifndef LOCKSTEP_OPS_BASE_WRITE_KV_H_
#define LOCKSTEP_OPS_BASE_WRITE_KV_H_

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

inline constexpr float kMaxCachedInteger = 127;

// Adds the demands on a KV `cache` to `contract`.
inline Contract& CheckKvCache(const ConstView& cache, int64_t kv_heads,
                              int64_t head_dim, Contract& contract) {
  return contract
      .Require(cache.dtype() == DType::kF32 || cache.dtype() == DType::kF16 ||
                   cache.dtype() == DType::kInt8,
               "`cache` has the wrong dtype: it must be f32, f16 or int8")
      .Exactly("cache", cache,
               KvCacheGeometry(cache.dtype(), cache.size(0), kv_heads, head_dim,
                               cache.device()));
}

// Stores `keys` and `values` of [tokens, kv_heads, head_dim] in `cache`. Token
// i goes to `slots[i]`, which is page * kPageTokens + its place in the page.
// An f16 or int8 cache saturates at +-kMaxF16.
//
// An int8 cache gives each head of a key, and of a value, one f32 scale: its
// largest magnitude divided by kMaxCachedInteger, or NaN if it holds a NaN. An
// integer is the f32 quotient of its number and that scale, rounded to nearest
// with ties to even. Where the scale is not a normal number, they are all 0.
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

  static absl::Status CheckValues(const ConstView& /*keys*/,
                                  const ConstView& /*values*/,
                                  const ConstView& slots, const View& cache) {
    return Contract(slots)
        .Within("slots", slots, {kNoSlot, cache.size(0) * kPageTokens})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_WRITE_KV_H_
