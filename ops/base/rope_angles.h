#ifndef LOCKSTEP_OPS_BASE_ROPE_ANGLES_H_
#define LOCKSTEP_OPS_BASE_ROPE_ANGLES_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// For each of `positions`, a row of `scale` * cos(position * frequency) for all
// `frequencies`, then the sines. The product is rounded to f32 first, as in
// transformers. Computing a step's rows costs less than keeping a table.
class RopeAngles
    : public OperatorBase<RopeAngles, ConstView, ConstView, float, View> {
 public:
  static constexpr std::string_view kName = "RopeAngles";

  static absl::Status Check(const ConstView& positions,
                            const ConstView& frequencies, float /*scale*/,
                            const View& out) {
    return Contract(positions)
        .Rows("positions", positions, DType::kI32, {Contract::kAny})
        .Rows("frequencies", frequencies, DType::kF32, {Contract::kAny})
        .Rows("out", out, DType::kF32,
              {positions.size(0), 2 * frequencies.size(0)})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ROPE_ANGLES_H_
