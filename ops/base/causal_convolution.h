#ifndef LOCKSTEP_OPS_BASE_CAUSAL_CONVOLUTION_H_
#define LOCKSTEP_OPS_BASE_CAUSAL_CONVOLUTION_H_

#include "ops/base/state_batch.h"
#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Filters each channel of `x`, which is [tokens, channels], along its sequence:
//
//   out[t, c] = SiLU(the sum over j of
//                    filters[c * taps + j] * x[t - taps + 1 + j, c])
//
// `states` is a dense f32[slots, taps - 1, channels] with a sequence's last
// rows, the oldest first. `out` does not overlap `x`. Rows from
// `batch.starts[sequences]` on are padding, and are neither read nor written.
class CausalConvolution
    : public OperatorBase<CausalConvolution, ConstView, ConstView, StateBatch,
                          View, View> {
 public:
  static constexpr std::string_view kName = "CausalConvolution";
  static constexpr int kMaxTaps = 16;

  static absl::Status Check(const ConstView& x, const ConstView& filters,
                            const StateBatch& batch, const View& states,
                            const View& out) {
    const int64_t channels = x.size(1);
    const int64_t taps = states.size(1) + 1;
    Contract contract(x);
    contract.Rows("x", x, DType::kF32, {Contract::kAny, Contract::kAny})
        .RowsLike("out", out, x)
        .Exactly("states", states,
                 {DType::kF32, {states.size(0), taps - 1, channels}})
        .Rows("filters", filters, DType::kF32, {channels * taps})
        .Require(taps <= kMaxTaps, "a filter has too many taps");
    batch.Check(contract);
    return contract.status();
  }

  static absl::Status CheckValues(const ConstView& x,
                                  const ConstView& /*filters*/,
                                  const StateBatch& batch, const View& states,
                                  const View& /*out*/) {
    Contract contract(x);
    return batch.CheckValues(x.size(0), states.size(0), contract).status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_CAUSAL_CONVOLUTION_H_
