#ifndef LOCKSTEP_OPS_BASE_SAMPLE_H_
#define LOCKSTEP_OPS_BASE_SAMPLE_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// The SamplingParams of each row of logits.
struct SamplingRows {
  ConstView temperatures;  // f32[rows]
  ConstView top_k;         // i32[rows]
  ConstView top_p;         // f32[rows]
  ConstView min_p;         // f32[rows]
  ConstView seeds;         // i32[rows, 2]: the low half, then the high half.
  ConstView positions;     // i32[rows]: where the drawn token will stand.

  auto Fields() const {
    return std::tie(temperatures, top_k, top_p, min_p, seeds, positions);
  }
};

// Draws one token id from each row of `logits`.
//
// Tokens rank by logit, and the lower id wins a tie. Top-k keeps the first k,
// and top-p the fewest of those that hold p of their mass. Min-p then drops
// those with less than that share of the first one's mass. The kept tokens are
// laid out by id, and Philox4x32-10 with the seed as key and the position as
// counter picks a point in their mass.
class Sample : public OperatorBase<Sample, ConstView, SamplingRows, View> {
 public:
  static constexpr std::string_view kName = "Sample";
  // The result for a row that holds NaN, or whose largest logit is infinite.
  static constexpr int32_t kNoToken = -1;

  static absl::Status Check(const ConstView& logits, const SamplingRows& params,
                            const View& out) {
    const int64_t rows = logits.size(0);
    return Contract(logits)
        .Rows("logits", logits, DType::kF32, {rows, Contract::kAny})
        .Require(logits.size(1) > 0, "`logits` must have columns")
        .Rows("temperatures", params.temperatures, DType::kF32, {rows})
        .Rows("top_k", params.top_k, DType::kI32, {rows})
        .Rows("top_p", params.top_p, DType::kF32, {rows})
        .Rows("min_p", params.min_p, DType::kF32, {rows})
        .Rows("seeds", params.seeds, DType::kI32, {rows, 2})
        .Rows("positions", params.positions, DType::kI32, {rows})
        .Rows("out", out, DType::kI32, {rows})
        .status();
  }

  static absl::Status CheckValues(const ConstView& logits,
                                  const SamplingRows& params,
                                  const View& /*out*/) {
    Contract contract(logits);
    for (int64_t row = 0; row < logits.size(0); ++row) {
      const float temperature = *params.temperatures.data<float>(row);
      contract
          .Require(temperature >= 0 && temperature <= 1e30F,
                   "`temperatures` must be from 0 to 1e30")
          .Require(*params.min_p.data<float>(row) >= 0,
                   "`min_p` must be 0 or more");
    }
    return contract.status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_SAMPLE_H_
