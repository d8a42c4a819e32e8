#ifndef LOCKSTEP_OPS_BASE_SCORE_TOKENS_H_
#define LOCKSTEP_OPS_BASE_SCORE_TOKENS_H_

#include "ops/base/sample.h"
#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// What ScoreTokens is asked, all as i32[queries].
struct ScoreQueries {
  ConstView rows;        // Of the logits. One may come twice.
  ConstView tokens;      // The token to score there.
  ConstView top_counts;  // How many of the best to list, up to the width.

  auto Fields() const { return std::tie(rows, tokens, top_counts); }
};

// What it answers. The width is at most ScoreTokens::kMostTop.
struct ScoreRows {
  View logprobs;      // f32[queries]
  View top_tokens;    // i32[queries, width]
  View top_logprobs;  // f32[queries, width]

  auto Fields() const { return std::tie(logprobs, top_tokens, top_logprobs); }
};

// For each query, gives the log-softmax of a row of `logits` at one token, and
// at the first tokens as Sample ranks them. Entries past a query's count are
// left alone.
//
// The token Sample::kNoToken scores NaN. It fills a list that is longer than
// the vocabulary. In a row that holds NaN, or whose largest logit is infinite,
// every score is NaN and every listed token is kNoToken.
//
// The bits of a score depend on the row's logits and the token alone.
class ScoreTokens
    : public OperatorBase<ScoreTokens, ConstView, ScoreQueries, ScoreRows> {
 public:
  static constexpr std::string_view kName = "ScoreTokens";
  static constexpr int kMostTop = 20;

  static absl::Status Check(const ConstView& logits,
                            const ScoreQueries& queries, const ScoreRows& out) {
    constexpr int64_t kAny = Contract::kAny;
    const int64_t count = queries.rows.size(0);
    const int64_t width = out.top_tokens.size(1);
    return Contract(logits)
        .Rows("logits", logits, DType::kF32, {kAny, kAny})
        .Require(logits.size(1) > 0, "`logits` must have columns")
        .Rows("rows", queries.rows, DType::kI32, {count})
        .Rows("tokens", queries.tokens, DType::kI32, {count})
        .Rows("top_counts", queries.top_counts, DType::kI32, {count})
        .Rows("logprobs", out.logprobs, DType::kF32, {count})
        .Rows("top_tokens", out.top_tokens, DType::kI32, {count, width})
        .Rows("top_logprobs", out.top_logprobs, DType::kF32, {count, width})
        .Require(width <= kMostTop, "`top_tokens` is wider than 20")
        .status();
  }

  static absl::Status CheckValues(const ConstView& logits,
                                  const ScoreQueries& queries,
                                  const ScoreRows& out) {
    return Contract(logits)
        .Within("rows", queries.rows, {0, logits.size(0)})
        .Within("tokens", queries.tokens, {Sample::kNoToken, logits.size(1)})
        .Within("top_counts", queries.top_counts,
                {0, out.top_tokens.size(1) + 1})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_SCORE_TOKENS_H_
