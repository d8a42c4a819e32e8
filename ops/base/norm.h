#ifndef LOCKSTEP_OPS_BASE_NORM_H_
#define LOCKSTEP_OPS_BASE_NORM_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

enum class NormKind {
  kRms,    // x / sqrt(mean(x^2) + epsilon)
  kLayer,  // The same, after the mean is subtracted from x.
};

// The normalized row is multiplied by `weight`; then `bias`, which may be
// absent, is added.
struct NormParams {
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  ConstView weight;
  ConstView bias;

  auto Fields() const { return std::tie(kind, epsilon, weight, bias); }

  void Check(int64_t width, Contract& contract) const {
    contract.Rows("weight", weight, DType::kF32, {width});
    if (bias.present()) contract.RowsLike("bias", bias, weight);
  }
};

// Normalizes the last dimension of `x`, which is [rows, width] or
// [rows, heads, width]. `out` may be `x` itself.
class Norm : public OperatorBase<Norm, ConstView, NormParams, View> {
 public:
  static constexpr std::string_view kName = "Norm";

  static absl::Status Check(const ConstView& x, const NormParams& params,
                            const View& out) {
    constexpr int64_t kAny = Contract::kAny;
    Contract contract(x);
    if (x.rank() == 3) {
      params.Check(x.size(2),
                   contract.Rows("x", x, DType::kF32, {kAny, kAny, kAny}));
    } else {
      params.Check(x.size(1), contract.Rows("x", x, DType::kF32, {kAny, kAny}));
    }
    return contract.RowsLike("out", out, x).status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_NORM_H_
