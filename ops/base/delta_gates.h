#ifndef LOCKSTEP_OPS_BASE_DELTA_GATES_H_
#define LOCKSTEP_OPS_BASE_DELTA_GATES_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Turns two projections of [tokens, heads], in place, into what Recurrence
// takes for the gated delta rule. `speeds`, which are not negative, and
// `biases` are [heads].
//
//   decays = exp(-speeds * softplus(decays + biases))
//   rates = sigmoid(rates)
class DeltaGates
    : public OperatorBase<DeltaGates, ConstView, ConstView, View, View> {
 public:
  static constexpr std::string_view kName = "DeltaGates";

  static absl::Status Check(const ConstView& speeds, const ConstView& biases,
                            const View& decays, const View& rates) {
    return Contract(speeds)
        .Rows("speeds", speeds, DType::kF32, {Contract::kAny})
        .RowsLike("biases", biases, speeds)
        .Rows("decays", decays, DType::kF32, {Contract::kAny, speeds.size(0)})
        .RowsLike("rates", rates, decays)
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_DELTA_GATES_H_
