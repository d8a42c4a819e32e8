#include "ops/base/score_tokens.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace lockstep::ops {
namespace {

// One row of the call.
class ScoredRow {
 public:
  ScoredRow(const ConstView& logits, const ConstView& tokens,
            const ConstView& top_counts, const ScoreRows& out, int64_t row)
      : logits_(logits.data<float>(row), logits.size(1)),
        token_(*tokens.data<int32_t>(row)),
        top_count_(*top_counts.data<int32_t>(row)),
        out_(out),
        row_(row) {}

  bool skipped() const { return top_count_ == ScoreTokens::kSkipRow; }
  std::span<const float> logits() const { return logits_; }

  // `sum` is that of exp(logit - max), and `ranked` starts with the best token.
  void Write(float max, double sum, std::span<const int32_t> ranked) const {
    const double log_sum = std::log(sum);
    const auto score = [&](int32_t token) {
      return token == Sample::kNoToken
                 ? kNoScore
                 : static_cast<float>(double{logits_[token]} - max - log_sum);
    };
    *out_.logprobs.data<float>(row_) = score(token_);
    for (int32_t i = 0; i < top_count_; ++i) {
      const int32_t token =
          i < std::ssize(ranked) ? ranked[i] : Sample::kNoToken;
      *out_.top_tokens.data<int32_t>(row_, i) = token;
      *out_.top_logprobs.data<float>(row_, i) = score(token);
    }
  }

  // For logits that have no softmax.
  void WriteNoScores() const { Write(kNoScore, kNoScore, {}); }

 private:
  static constexpr float kNoScore = std::numeric_limits<float>::quiet_NaN();

  const std::span<const float> logits_;
  const int32_t token_;
  const int32_t top_count_;
  const ScoreRows& out_;
  const int64_t row_;
};

void ScoreBySorting(const ScoredRow& row) {
  const std::span<const float> logits = row.logits();
  const float max = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - max);
  if (std::isnan(sum)) {
    row.WriteNoScores();
    return;
  }
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids,
                           [&](int a, int b) { return logits[a] > logits[b]; });
  row.Write(max, sum, ids);
}

}  // namespace

template <>
class Operator<ScoreTokens, DeviceType::kCpu, kReferenceSlot> final
    : public ScoreTokens {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const ConstView& tokens, const ConstView& top_counts,
                   const ScoreRows& out) override {
    for (int64_t i = 0; i < logits.size(0); ++i) {
      const ScoredRow row(logits, tokens, top_counts, out, i);
      if (!row.skipped()) ScoreBySorting(row);
    }
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(ScoreTokens, kCpu, kReferenceSlot);

}  // namespace lockstep::ops
