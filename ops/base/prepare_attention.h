#ifndef LOCKSTEP_OPS_BASE_PREPARE_ATTENTION_H_
#define LOCKSTEP_OPS_BASE_PREPARE_ATTENTION_H_

#include "ops/base/norm.h"
#include "ops/base/write_kv.h"
#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// What is done to each query and key before attention, in this order. A norm
// without a weight, or absent angles, are left out.
struct HeadTransforms {
  NormParams query_norm;
  NormParams key_norm;
  ConstView angles;  // As for Rope.

  auto Fields() const { return std::tie(query_norm, key_norm, angles); }
};

// Norm, Rope and WriteKv in one. Each row of `heads`, which is
// [tokens, query heads + 2 * kv_heads, head_dim], holds a token's queries, keys
// and values. The queries are transformed in place. The transformed keys and
// the values go to `cache`, and what is left of them in `heads` is unspecified.
class PrepareAttention : public OperatorBase<PrepareAttention, View,
                                             HeadTransforms, ConstView, View> {
 public:
  static constexpr std::string_view kName = "PrepareAttention";

  static absl::Status Check(const View& heads, const HeadTransforms& transforms,
                            const ConstView& slots, const View& cache) {
    constexpr int64_t kAny = Contract::kAny;
    const int64_t head_dim = heads.size(2);
    Contract contract(heads);
    contract.Rows("heads", heads, DType::kF32, {kAny, kAny, kAny})
        .Rows("slots", slots, DType::kI32, {heads.size(0)})
        .Require(heads.size(1) >= 2 * cache.size(1),
                 "`heads` must have a key and a value for each KV head");
    for (const NormParams* norm :
         {&transforms.query_norm, &transforms.key_norm}) {
      if (norm->weight.present() || norm->bias.present()) {
        norm->Check(head_dim, contract);
      }
    }
    if (const ConstView& angles = transforms.angles; angles.present()) {
      contract.Rows("angles", angles, DType::kF32, {heads.size(0), kAny})
          .Require(angles.size(1) % 2 == 0 && angles.size(1) <= head_dim,
                   "`angles` must have an even width of at most head_dim");
    }
    return CheckKvCache(cache, cache.size(1), head_dim, contract).status();
  }

  static absl::Status CheckValues(const View& heads,
                                  const HeadTransforms& /*transforms*/,
                                  const ConstView& slots, const View& cache) {
    return WriteKv::CheckValues(heads, heads, slots, cache);
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_PREPARE_ATTENTION_H_
