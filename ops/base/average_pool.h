#ifndef LOCKSTEP_OPS_BASE_AVERAGE_POOL_H_
#define LOCKSTEP_OPS_BASE_AVERAGE_POOL_H_

#include <cstdint>

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// The rows of `x` are the cells of a grid that is `across` cells wide, line by
// line. Each row of `out` is the mean of one square of `side` by `side` cells,
// in the same order. Cells that fill no square are left out.
class AveragePool
    : public OperatorBase<AveragePool, ConstView, int32_t, int32_t, View> {
 public:
  static constexpr std::string_view kName = "AveragePool";

  static absl::Status Check(const ConstView& x, int32_t across, int32_t side,
                            const View& out) {
    Contract contract(x);
    if (across < 1 || side < 1) {
      return contract.Require(false, "`across` and `side` must be positive")
          .status();
    }
    return contract.Rows("x", x, DType::kF32, {Contract::kAny, Contract::kAny})
        .Require(x.size(0) % across == 0, "`x` must hold whole lines")
        .Rows("out", out, DType::kF32,
              {(x.size(0) / across / side) * (across / side), x.size(1)})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_AVERAGE_POOL_H_
