#ifndef LOCKSTEP_OPS_BASE_ADD_BIAS_H_
#define LOCKSTEP_OPS_BASE_ADD_BIAS_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Adds `bias` to each row of `x`, in place.
class AddBias : public OperatorBase<AddBias, ConstView, View> {
 public:
  static constexpr std::string_view kName = "AddBias";

  static absl::Status Check(const ConstView& bias, const View& x) {
    return Contract(bias)
        .Rows("bias", bias, DType::kF32, {Contract::kAny})
        .Rows("x", x, DType::kF32, {Contract::kAny, bias.size(0)})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ADD_BIAS_H_
