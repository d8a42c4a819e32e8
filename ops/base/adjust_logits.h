#ifndef LOCKSTEP_OPS_BASE_ADJUST_LOGITS_H_
#define LOCKSTEP_OPS_BASE_ADJUST_LOGITS_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// In these two, each row has a span of a table: its first entry, then its end.
// Entries outside the spans are never read, and spans may overlap. The tokens
// within them are columns of the logits.

struct BiasRows {
  ConstView spans;   // i32[rows, 2]
  ConstView tokens;  // i32[entries]: in any order, but none twice in a span.
  ConstView biases;  // f32[entries]: not NaN. -infinity bans the token.

  auto Fields() const { return std::tie(spans, tokens, biases); }
};

struct PenaltyRows {
  ConstView spans;      // i32[rows, 2]
  ConstView tokens;     // i32[entries]: one for each occurrence.
  ConstView penalties;  // f32[rows, 3]: repeat (above 0), presence, frequency.

  auto Fields() const { return std::tie(spans, tokens, penalties); }
};

// Copies `logits` to `out`, which must not overlap them, with these changes.
//
// A token's bias is added. If the token has occurred, it then takes the
// penalties as SamplingParams states them. Only a ban makes a finite logit
// infinite, since the arithmetic saturates. Every other logit keeps its bits.
class AdjustLogits : public OperatorBase<AdjustLogits, ConstView, BiasRows,
                                         PenaltyRows, View> {
 public:
  static constexpr std::string_view kName = "AdjustLogits";

  static absl::Status Check(const ConstView& logits, const BiasRows& bias,
                            const PenaltyRows& penalty, const View& out) {
    constexpr int64_t kAny = Contract::kAny;
    const int64_t rows = logits.size(0);
    return Contract(logits)
        .Rows("logits", logits, DType::kF32, {rows, kAny})
        .Rows("bias.spans", bias.spans, DType::kI32, {rows, 2})
        .Rows("bias.tokens", bias.tokens, DType::kI32, {kAny})
        .Rows("biases", bias.biases, DType::kF32, {bias.tokens.size(0)})
        .Rows("penalty.spans", penalty.spans, DType::kI32, {rows, 2})
        .Rows("penalty.tokens", penalty.tokens, DType::kI32, {kAny})
        .Rows("penalties", penalty.penalties, DType::kF32, {rows, 3})
        .RowsLike("out", out, logits)
        .status();
  }

  static absl::Status CheckValues(const ConstView& logits, const BiasRows& bias,
                                  const PenaltyRows& penalty,
                                  const View& /*out*/) {
    RETURN_IF_ERROR(
        WithContext(CheckSpans(logits, bias.spans, bias.tokens), "`bias`"));
    return WithContext(CheckSpans(logits, penalty.spans, penalty.tokens),
                       "`penalty`");
  }

 private:
  static absl::Status CheckSpans(const ConstView& logits,
                                 const ConstView& spans,
                                 const ConstView& tokens) {
    Contract contract(logits);
    contract.Within("spans", spans, {0, tokens.size(0) + 1});
    for (int64_t row = 0; row < spans.size(0) && contract.ok(); ++row) {
      const Range span{*spans.data<int32_t>(row, 0),
                       *spans.data<int32_t>(row, 1)};
      if (span.size() < 0) return Invalid("a span ends before it begins");
      contract.Within("tokens", tokens.Rows(span), {0, logits.size(1)});
    }
    return contract.status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ADJUST_LOGITS_H_
