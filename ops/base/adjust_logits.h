#ifndef LOCKSTEP_OPS_BASE_ADJUST_LOGITS_H_
#define LOCKSTEP_OPS_BASE_ADJUST_LOGITS_H_

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Row r has the entries from `starts[r]` up to `starts[r + 1]`, in any order
// and with no token twice. Other entries are never read.
struct BiasRows {
  ConstView starts;  // i32[rows + 1]
  ConstView tokens;  // i32[entries]: columns of the logits.
  ConstView biases;  // f32[entries]: not NaN. -infinity bans the token.

  auto Fields() const { return std::tie(starts, tokens, biases); }
};

// Each row is penalized for the tokens that one sequence has at a span of
// positions. Where the span is empty, nothing else of the row is read.
struct PenaltyRows {
  ConstView history;     // What RecordTokens wrote: columns of the logits.
  ConstView page_table;  // i32[sequences, the most pages], as in PagedBatch.
  ConstView sequences;   // i32[rows]: a row of `page_table`.
  ConstView spans;       // i32[rows, 2]: the first position, then the end.
  ConstView penalties;   // f32[rows, 3]: repeat (above 0), presence, frequency.

  auto Fields() const {
    return std::tie(history, page_table, sequences, spans, penalties);
  }
};

// Copies `logits` to `out`, which must not overlap them, with these changes.
//
// A token's bias is added. If it occurs in the span, it then takes the
// penalties as SamplingParams states them. Only a ban makes a finite logit
// infinite, since the arithmetic saturates. Every other logit keeps its bits.
//
// A row whose entry in `forced` is a token becomes 0 there and -infinity
// elsewhere, whatever else is asked of it.
class AdjustLogits : public OperatorBase<AdjustLogits, ConstView, BiasRows,
                                         PenaltyRows, ConstView, View> {
 public:
  static constexpr std::string_view kName = "AdjustLogits";
  static constexpr int32_t kNotForced = -1;

  static absl::Status Check(const ConstView& logits, const BiasRows& bias,
                            const PenaltyRows& penalty, const ConstView& forced,
                            const View& out) {
    constexpr int64_t kAny = Contract::kAny;
    const int64_t rows = logits.size(0);
    const ConstView& history = penalty.history;
    return Contract(logits)
        .Rows("logits", logits, DType::kF32, {rows, kAny})
        .Rows("starts", bias.starts, DType::kI32, {rows + 1})
        .Rows("tokens", bias.tokens, DType::kI32, {kAny})
        .Rows("biases", bias.biases, DType::kF32, {bias.tokens.size(0)})
        .Exactly("history", history,
                 TokenHistoryGeometry(history.size(0), history.device()))
        .Rows("page_table", penalty.page_table, DType::kI32, {kAny, kAny})
        .Rows("sequences", penalty.sequences, DType::kI32, {rows})
        .Rows("spans", penalty.spans, DType::kI32, {rows, 2})
        .Rows("penalties", penalty.penalties, DType::kF32, {rows, 3})
        .Rows("forced", forced, DType::kI32, {rows})
        .RowsLike("out", out, logits)
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_ADJUST_LOGITS_H_
