#ifndef LOCKSTEP_OPS_BASE_ADD_NORM_H_
#define LOCKSTEP_OPS_BASE_ADD_NORM_H_

#include "ops/base/norm.h"
#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// residual += delta, then out = Norm(residual), in one pass over each row.
// `out` may be `delta` itself.
class AddNorm
    : public OperatorBase<AddNorm, ConstView, NormParams, View, View> {
 public:
  static constexpr std::string_view kName = "AddNorm";

  static absl::Status Check(const ConstView& delta, const NormParams& params,
                            const View& residual, const View& out) {
    Contract contract(delta);
    contract.Rows("delta", delta, DType::kF32, {Contract::kAny, Contract::kAny})
        .RowsLike("residual", residual, delta)
        .RowsLike("out", out, delta);
    params.Check(delta.size(1), contract);
    return contract.status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ADD_NORM_H_
