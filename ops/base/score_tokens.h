#ifndef LOCKSTEP_OPS_BASE_SCORE_TOKENS_H_
#define LOCKSTEP_OPS_BASE_SCORE_TOKENS_H_

#include "ops/base/sample.h"
#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// What ScoreTokens writes. `width` is at most ScoreTokens::kMostTop.
struct ScoreRows {
  View logprobs;      // f32[rows]
  View top_tokens;    // i32[rows, width]
  View top_logprobs;  // f32[rows, width]

  auto Fields() const { return std::tie(logprobs, top_tokens, top_logprobs); }
};

// Gives the log-softmax of each row of `logits` at `tokens[row]`, and at the
// first `top_counts[row]` tokens as Sample ranks them. A count is at most the
// width of `out`, and the entries past it are left alone.
//
// The token Sample::kNoToken scores NaN. It fills a list that is longer than
// the vocabulary. In a row that holds NaN, or whose largest logit is infinite,
// every score is NaN and every listed token is kNoToken.
//
// A row's bits depend on its logits alone, and a token has the same score in
// both places.
class ScoreTokens : public OperatorBase<ScoreTokens, ConstView, ConstView,
                                        ConstView, ScoreRows> {
 public:
  static constexpr std::string_view kName = "ScoreTokens";
  static constexpr int kMostTop = 20;
  // The count of a row of which nothing is read or written.
  static constexpr int32_t kSkipRow = -1;

  static absl::Status Check(const ConstView& logits, const ConstView& tokens,
                            const ConstView& top_counts, const ScoreRows& out) {
    const int64_t rows = logits.size(0);
    const int64_t width = out.top_tokens.size(1);
    return Contract(logits)
        .Rows("logits", logits, DType::kF32, {rows, Contract::kAny})
        .Require(logits.size(1) > 0, "`logits` must have columns")
        .Rows("tokens", tokens, DType::kI32, {rows})
        .Rows("top_counts", top_counts, DType::kI32, {rows})
        .Rows("logprobs", out.logprobs, DType::kF32, {rows})
        .Rows("top_tokens", out.top_tokens, DType::kI32, {rows, width})
        .Rows("top_logprobs", out.top_logprobs, DType::kF32, {rows, width})
        .Require(width <= kMostTop, "`top_tokens` is wider than kMostTop")
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_SCORE_TOKENS_H_
