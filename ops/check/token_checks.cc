// Checks of the kernels between a step's logits and the next step's tokens.

#include "ops/base/adjust_logits.h"
#include "ops/base/feed_tokens.h"
#include "ops/base/sample.h"
#include "ops/base/score_tokens.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

void TryFeedTokens(Trial& trial) {
  const View tokens = trial.Of<int32_t>({7, -3, 0, -1, -2});
  trial.Run<FeedTokens>(trial.Of<int32_t>({11, Sample::kNoToken, 13}), tokens);
  trial.Keep(tokens);
}

// The rows are greedy, cut by all rules, by top-k, by top-p and min-p, and not
// cut.
void TrySample(Trial& trial, int64_t rows, int64_t vocabulary) {
  const Range used = {0, rows};
  const View logits = trial.Random({rows, vocabulary}, DType::kF32, 8);
  const SamplingRows params = {
      trial.Of<float>({0, 0.8F, 2, 1.5F, 1}).Rows(used),
      trial.Of<int32_t>({0, 40, 9, 0, 0}).Rows(used),
      trial.Of<float>({1, 0.9F, 1, 0.7F, 1}).Rows(used),
      trial.Of<float>({0, 0.3F, 0, 0.5F, 0}).Rows(used),
      trial.Of<int32_t>({1, 0, 2, -3, 4, 5, -6, 7, 8, 9}, 2).Rows(used),
      trial.Of<int32_t>({3, 17, 0, 4000, 1}).Rows(used)};
  const View out = trial.Blank({DType::kI32, {rows}});
  trial.Run<Sample>(logits, params, out);
  trial.Keep(out);
}

// The rows have biases and penalties, penalties alone, and neither.
void TryAdjustLogits(Trial& trial, int32_t vocabulary) {
  const int32_t last = vocabulary - 1;
  const View out = trial.Blank({3, vocabulary});
  trial.Run<AdjustLogits>(
      trial.Random({3, vocabulary}),
      BiasRows{trial.Of<int32_t>({1, 4, 0, 0, 0, 0}, 2),
               trial.Of<int32_t>({3, last, 7, 200}),
               trial.Of<float>({9, 2, -3, 0.5F})},
      PenaltyRows{
          trial.Of<int32_t>({0, 5, 3, 7, 7, 7}, 2),
          trial.Of<int32_t>({7, last, 7, 0, 7, last, 0}),
          trial.Of<float>({1.5F, 0.25F, 0.5F, 2, -1, 0.125F, 3, 1, 1}, 3)},
      out);
  trial.Keep(out);
}

void TryScoreTokens(Trial& trial, int32_t vocabulary) {
  constexpr int32_t kTop = 5;
  const ScoreRows out = {trial.Blank({2}),
                         trial.Blank({DType::kI32, {2, kTop}}),
                         trial.Blank({2, kTop})};
  trial.Run<ScoreTokens>(trial.Random({2, vocabulary}, DType::kF32, 8),
                         ScoreQueries{trial.Of<int32_t>({1, 0}),
                                      trial.Of<int32_t>({vocabulary - 1, 7}),
                                      trial.Of<int32_t>({kTop, kTop})},
                         out);
  trial.Keep(out.logprobs);
  trial.Keep(out.top_tokens);
  trial.Keep(out.top_logprobs);
}

void AddChecksOfVocabulary(int32_t vocabulary, bool quick,
                           std::vector<KernelCheck>& checks) {
  const std::string variant = absl::StrFormat("%d tokens", vocabulary);
  checks.push_back({AdjustLogits::kName, variant, quick, 1e-6F,
                    [=](Trial& t) { TryAdjustLogits(t, vocabulary); }});
  checks.push_back({Sample::kName, variant, quick, 0, [=](Trial& t) {
                      TrySample(t, quick ? 2 : 5, vocabulary);
                    }});
  // The largest result is a token id, so the share must be small.
  checks.push_back({ScoreTokens::kName, variant, quick, 1e-6F,
                    [=](Trial& t) { TryScoreTokens(t, vocabulary); }});
}

}  // namespace

std::vector<KernelCheck> TokenChecks() {
  std::vector<KernelCheck> checks;
  AddChecksOfVocabulary(301, /*quick=*/true, checks);
  AddChecksOfVocabulary(9001, /*quick=*/false, checks);
  checks.push_back({FeedTokens::kName, "5 tokens", true, 0, TryFeedTokens});
  return checks;
}

}  // namespace lockstep::ops
