#include "ops/base/score_tokens.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

// One query of the call.
class ScoreQuery {
 public:
  ScoreQuery(const ConstView& logits, const ScoreQueries& queries,
             const ScoreRows& out, int64_t index)
      : logits_(logits.data<float>(*queries.rows.data<int32_t>(index)),
                logits.size(1)),
        token_(*queries.tokens.data<int32_t>(index)),
        top_count_(*queries.top_counts.data<int32_t>(index)),
        out_(out),
        index_(index) {}

  std::span<const float> logits() const { return logits_; }
  int32_t top_count() const { return top_count_; }

  // `sum` is that of exp(logit - max), and `ranked` starts with the best token.
  void Answer(float max, double sum, std::span<const int32_t> ranked) const {
    const double log_sum = std::log(sum);
    const auto score = [&](int32_t token) {
      return token == Sample::kNoToken
                 ? kNoScore
                 : static_cast<float>(double{logits_[token]} - max - log_sum);
    };
    *out_.logprobs.data<float>(index_) = score(token_);
    for (int32_t i = 0; i < top_count_; ++i) {
      const int32_t token =
          i < std::ssize(ranked) ? ranked[i] : Sample::kNoToken;
      *out_.top_tokens.data<int32_t>(index_, i) = token;
      *out_.top_logprobs.data<float>(index_, i) = score(token);
    }
  }

  // For logits that have no softmax.
  void AnswerWithNan() const { Answer(kNoScore, kNoScore, {}); }

 private:
  static constexpr float kNoScore = std::numeric_limits<float>::quiet_NaN();

  const std::span<const float> logits_;
  const int32_t token_;
  const int32_t top_count_;
  const ScoreRows& out_;
  const int64_t index_;
};

void ScoreBySorting(const ScoreQuery& query) {
  const std::span<const float> logits = query.logits();
  const float max = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - max);
  if (std::isnan(sum)) {
    query.AnswerWithNan();
    return;
  }
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids,
                           [&](int a, int b) { return logits[a] > logits[b]; });
  query.Answer(max, sum, ids);
}

// The best of the tokens that it is offered, in the order of their ids.
class BestTokens {
 public:
  BestTokens(std::span<const float> logits, int32_t capacity)
      : logits_(logits), capacity_(capacity) {}

  std::span<const int32_t> ranked() const {
    return std::span(ids_).first(size_);
  }

  // `max` is the largest logit among `ids`.
  void Offer(Range ids, float max) {
    for (int64_t id = ids.begin; id < ids.end && Admits(max); ++id) {
      if (Admits(logits_[id])) Insert(static_cast<int32_t>(id));
    }
  }

 private:
  bool Admits(float logit) const { return size_ < capacity_ || logit > bar_; }

  void Insert(int32_t id) {
    size_ = std::min(size_ + 1, capacity_);
    int32_t place = size_ - 1;
    for (; place > 0 && logits_[ids_[place - 1]] < logits_[id]; --place) {
      ids_[place] = ids_[place - 1];
    }
    ids_[place] = id;
    bar_ = logits_[ids_[size_ - 1]];
  }

  const std::span<const float> logits_;
  const int32_t capacity_;
  int32_t size_ = 0;
  float bar_ = std::numeric_limits<float>::infinity();  // The last one's logit.
  std::array<int32_t, ScoreTokens::kMostTop> ids_ = {};
};

// Takes the row in slices, whose largest logit mostly shows that none of their
// tokens is among the best. f32 sums stay within a slice.
void ScoreInOnePass(const ScoreQuery& query) {
  constexpr int64_t kSliceTokens = 512;
  constexpr float kImpossible = -std::numeric_limits<float>::infinity();
  const cpu::KernelTable& kernels = cpu::Kernels();
  const std::span<const float> logits = query.logits();
  const int64_t vocabulary = std::ssize(logits);

  BestTokens best(logits, query.top_count());
  float max = kImpossible;
  double sum = 0;
  for (int64_t first = 0; first < vocabulary; first += kSliceTokens) {
    const Range slice = {first, std::min(first + kSliceTokens, vocabulary)};
    const float slice_max = kernels.max(&logits[first], slice.size());
    if (std::isnan(slice_max)) {
      query.AnswerWithNan();
      return;
    }
    best.Offer(slice, slice_max);
    if (slice_max == kImpossible) continue;
    if (slice_max > max) {
      sum *= std::exp(double{max} - slice_max);
      max = slice_max;
    }
    sum += kernels.softmax_sum(&logits[first], max, slice.size());
  }
  if (std::isfinite(max)) {
    query.Answer(max, sum, best.ranked());
  } else {
    query.AnswerWithNan();
  }
}

}  // namespace

template <>
class Operator<ScoreTokens, DeviceType::kCpu, kReferenceSlot> final
    : public ScoreTokens {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const ScoreQueries& queries, const ScoreRows& out) override {
    for (int64_t i = 0; i < queries.rows.size(0); ++i) {
      ScoreBySorting({logits, queries, out, i});
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<ScoreTokens, DeviceType::kCpu, kTunedSlot> final
    : public ScoreTokens {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const ScoreQueries& queries, const ScoreRows& out) override {
    cpu::PoolOf(handle).Run(queries.rows.size(0),
                            [&](int64_t i, int /*thread*/) {
                              ScoreInOnePass({logits, queries, out, i});
                            });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(ScoreTokens, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(ScoreTokens, kCpu, kTunedSlot);

}  // namespace lockstep::ops
