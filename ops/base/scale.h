#ifndef LOCKSTEP_OPS_BASE_SCALE_H_
#define LOCKSTEP_OPS_BASE_SCALE_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Multiplies `x` by `factor`, in place.
class Scale : public OperatorBase<Scale, View, float> {
 public:
  static constexpr std::string_view kName = "Scale";

  static absl::Status Check(const View& x, float /*factor*/) {
    return Contract(x)
        .Rows("x", x, DType::kF32, {Contract::kAny, Contract::kAny})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_SCALE_H_
