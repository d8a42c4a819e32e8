#ifndef LOCKSTEP_OPS_BASE_ACTIVATION_H_
#define LOCKSTEP_OPS_BASE_ACTIVATION_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

enum class ActivationKind {
  kSilu,      // x * sigmoid(x)
  kGelu,      // x * Phi(x), where Phi is the normal distribution function.
  kGeluTanh,  // The same with Phi approximated by tanh.
  kRelu,
  kSigmoid,
};

// out = f(x) * multiplier: a gated activation, or a plain one if `multiplier`
// is absent. `out` may be either input.
class Activation : public OperatorBase<Activation, ConstView, ConstView,
                                       ActivationKind, View> {
 public:
  static constexpr std::string_view kName = "Activation";

  static absl::Status Check(const ConstView& x, const ConstView& multiplier,
                            ActivationKind /*kind*/, const View& out) {
    Contract contract(x);
    contract.Rows("x", x, DType::kF32, {Contract::kAny, Contract::kAny});
    if (multiplier.present()) contract.RowsLike("multiplier", multiplier, x);
    return contract.RowsLike("out", out, x).status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ACTIVATION_H_
