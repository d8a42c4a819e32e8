#ifndef LOCKSTEP_OPS_BASE_SELECT_ROWS_H_
#define LOCKSTEP_OPS_BASE_SELECT_ROWS_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// out[i] = x[rows[i]]. Each of `rows` must be a row of `x`.
class SelectRows : public OperatorBase<SelectRows, ConstView, ConstView, View> {
 public:
  static constexpr std::string_view kName = "SelectRows";

  static absl::Status Check(const ConstView& x, const ConstView& rows,
                            const View& out) {
    return Contract(x)
        .Rows("x", x, DType::kF32, {Contract::kAny, Contract::kAny})
        .Rows("rows", rows, DType::kI32, {Contract::kAny})
        .Rows("out", out, DType::kF32, {rows.size(0), x.size(1)})
        .status();
  }

  static absl::Status CheckValues(const ConstView& x, const ConstView& rows,
                                  const View& /*out*/) {
    return Contract(x).Within("rows", rows, {0, x.size(0)}).status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_SELECT_ROWS_H_
