#ifndef LOCKSTEP_OPS_BASE_PACK_WEIGHTS_H_
#define LOCKSTEP_OPS_BASE_PACK_WEIGHTS_H_

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Rearranges `weights` of [outputs, inputs] for Gemm and Embedding. The last
// panel is padded with zeros. If `out` is quantized, so are the weights, and
// what becomes of one depends on its group alone.
class PackWeights : public OperatorBase<PackWeights, ConstView, View> {
 public:
  static constexpr std::string_view kName = "PackWeights";

  static absl::Status Check(const ConstView& weights, const View& out) {
    const DType packed =
        IsQuantized(out.dtype()) ? out.dtype() : weights.dtype();
    return Contract(weights)
        .Require(IsFloat(weights.dtype()),
                 "`weights` has the wrong dtype: it must hold floats")
        .Rows("weights", weights, weights.dtype(),
              {Contract::kAny, Contract::kAny})
        .Exactly("out", out,
                 PackedGeometry(packed, weights.size(0), weights.size(1),
                                weights.device()))
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_PACK_WEIGHTS_H_
