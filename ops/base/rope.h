#ifndef LOCKSTEP_OPS_BASE_ROPE_H_
#define LOCKSTEP_OPS_BASE_ROPE_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Rotates `x` of [tokens, heads, head_dim] in place by the rows that RopeAngles
// made. With n angles, dimension i < n pairs with i + n, and those from 2n on
// stay as they are.
class Rope : public OperatorBase<Rope, ConstView, View> {
 public:
  static constexpr std::string_view kName = "Rope";

  static absl::Status Check(const ConstView& angles, const View& x) {
    return Contract(angles)
        .Rows("angles", angles, DType::kF32, {Contract::kAny, Contract::kAny})
        .Rows("x", x, DType::kF32,
              {angles.size(0), Contract::kAny, Contract::kAny})
        .Require(angles.size(1) % 2 == 0 && angles.size(1) <= x.size(2),
                 "`angles` must have an even width of at most head_dim")
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ROPE_H_
