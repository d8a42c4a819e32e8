#include "worker/step_outputs.h"

#include <span>
#include <utility>

#include "core/status_macros.h"
#include "ops/base/feed_tokens.h"
#include "ops/base/score_tokens.h"

namespace lockstep {
namespace {

static_assert(kMaxTopLogprobs <= ops::ScoreTokens::kMostTop);

constexpr int64_t kWordsPerScore = 1 + 2 * kMaxTopLogprobs;

// Views the words of `count` scores, on the device or on the host.
ops::ScoreRows ScoresIn(std::byte* words, int64_t count,
                        ops::DeviceType device) {
  const auto take = [&words](const ops::Geometry& geometry) {
    return ops::View(std::exchange(words, words + geometry.bytes()), geometry);
  };
  return {take({ops::DType::kF32, {count}, device}),
          take({ops::DType::kI32, {count, kMaxTopLogprobs}, device}),
          take({ops::DType::kF32, {count, kMaxTopLogprobs}, device})};
}

TokenScores ReadScore(const ops::ScoreRows& rows, int64_t row, int top_count) {
  TokenScores scores = {.logprob = *rows.logprobs.data<float>(row)};
  scores.top.reserve(top_count);
  for (int i = 0; i < top_count; ++i) {
    const TokenId token = *rows.top_tokens.data<TokenId>(row, i);
    if (token < 0) break;  // The vocabulary has no more.
    scores.top.push_back({token, *rows.top_logprobs.data<float>(row, i)});
  }
  return scores;
}

}  // namespace

ops::Geometry StepOutputs::ScoreGeometry(const Placement& placement) {
  return {ops::DType::kI32,
          {StepInputs::MaxScores(placement) * kWordsPerScore}};
}

absl::Status StepOutputs::Fetch(const StepPlan& plan,
                                const StepInputs::Tensors& tensors,
                                const ops::ConstView& logits,
                                const ops::ConstView& sampled,
                                const ops::View& score_memory) {
  ops::Stream& stream = *tensors.forward.handle.stream;
  const int64_t draws = plan.Total(&StepPlan::Chunk::draw_count);
  RETURN_IF_ERROR(tokens_.Resize(device_, draws));
  RETURN_IF_ERROR(stream.CopyToHost(sampled.Rows({0, draws}),
                                    std::as_writable_bytes(tokens_.values())));
  RETURN_IF_ERROR(FetchLogits(stream, plan, logits));
  return FetchScores(tensors, logits, sampled, score_memory);
}

absl::Status StepOutputs::FetchLogits(ops::Stream& stream, const StepPlan& plan,
                                      const ops::ConstView& logits) {
  RETURN_IF_ERROR(logits_.Resize(
      device_,
      plan.Total(&StepPlan::Chunk::returned_logit_rows) * vocab_size_));
  std::span<float> rest = logits_.values();
  int64_t row = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    for (int32_t i = 0; i < chunk.draw_count(); ++i, ++row) {
      if (!chunk.returns_logits) continue;
      RETURN_IF_ERROR(
          stream.CopyToHost(logits.Rows({row, row + 1}),
                            std::as_writable_bytes(rest.first(vocab_size_))));
      rest = rest.subspan(vocab_size_);
    }
  }
  return absl::OkStatus();
}

absl::Status StepOutputs::FetchScores(const StepInputs::Tensors& tensors,
                                      const ops::ConstView& logits,
                                      const ops::ConstView& sampled,
                                      const ops::View& score_memory) {
  const StepInputs::Scores& wanted = tensors.scores;
  top_counts_.assign(wanted.host_top_counts.begin(),
                     wanted.host_top_counts.end());
  if (top_counts_.empty()) return absl::OkStatus();
  const ops::Handle& handle = tensors.forward.handle;
  const int64_t count = std::ssize(top_counts_);
  const ops::View words = score_memory.Rows({0, count * kWordsPerScore});
  RETURN_IF_ERROR(ops::FeedTokens::Call(handle, {}, sampled, wanted.tokens));
  RETURN_IF_ERROR(ops::ScoreTokens::Call(
      handle, {}, logits, {wanted.rows, wanted.tokens, wanted.top_counts},
      ScoresIn(words.bytes(), count, words.device())));
  RETURN_IF_ERROR(scores_.Resize(device_, words.size(0)));
  return handle.stream->CopyToHost(words,
                                   std::as_writable_bytes(scores_.values()));
}

void StepOutputs::Read(StepResult& result) const {
  result.tokens.assign(tokens_.values().begin(), tokens_.values().end());
  result.logits.clear();
  for (std::span<const float> rest = logits_.values(); !rest.empty();
       rest = rest.subspan(vocab_size_)) {
    result.logits.emplace_back(rest.begin(), rest.begin() + vocab_size_);
  }
  result.attention = attention_.Read();
  result.scores.clear();
  if (top_counts_.empty()) return;
  const ops::ScoreRows rows =
      ScoresIn(std::as_writable_bytes(scores_.values()).data(),
               std::ssize(top_counts_), ops::DeviceType::kCpu);
  for (const int32_t top_count : top_counts_) {
    result.scores.push_back(
        ReadScore(rows, std::ssize(result.scores), top_count));
  }
}

}  // namespace lockstep
