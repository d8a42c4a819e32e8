#include "ops/native/cpu/candidate_tokens.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

namespace lockstep::ops::cpu {
namespace {

// The largest logit of a slice mostly shows that it can be skipped.
constexpr int64_t kCandidatesPerSlice = 256;
constexpr int kArraysPerCandidate = 5;

template <typename T>
T* TakeArray(std::byte*& scratch, int64_t count) {
  return reinterpret_cast<T*>(
      std::exchange(scratch, scratch + count * sizeof(T)));
}

// Reorders `tokens`, of which those that rank up to the result have `amount`.
template <typename RanksBefore, typename AmountAt>
int32_t* SelectByAmount(std::span<int32_t> tokens, int64_t amount,
                        const RanksBefore& ranks_before,
                        const AmountAt& amount_at) {
  while (tokens.size() > 1) {
    const std::span<int32_t> better = tokens.first(tokens.size() / 2);
    std::nth_element(tokens.begin(), tokens.begin() + std::ssize(better),
                     tokens.end(), ranks_before);
    int64_t sum = 0;
    for (const int32_t token : better) sum += amount_at(token);
    if (sum >= amount) {
      tokens = better;
    } else {
      amount -= sum;
      tokens = tokens.subspan(better.size());
    }
  }
  return tokens.data();
}

}  // namespace

int64_t CandidateTokens::ScratchBytes(int64_t vocabulary) {
  constexpr int64_t kPerSlice =
      sizeof(Mass) + sizeof(float) +
      kArraysPerCandidate * kCandidatesPerSlice * sizeof(float);
  return RoundUp(SlicesIn(vocabulary) * kPerSlice, sizeof(Mass));
}

CandidateTokens::CandidateTokens(std::span<const float> logits,
                                 float temperature, std::byte* scratch)
    : temperature_(temperature), logits_(logits) {
  const int64_t slices = SlicesIn(std::ssize(logits));
  // Whole slices, since the kernels move whole vectors.
  const int64_t room = slices * kCandidatesPerSlice;
  masses_ = TakeArray<Mass>(scratch, slices);
  maxima_ = TakeArray<float>(scratch, slices);
  kept_logits_ = TakeArray<float>(scratch, room);
  kept_ids_ = TakeArray<int32_t>(scratch, room);
  weights_ = TakeArray<float>(scratch, room);
  next_in_bucket_ = TakeArray<int32_t>(scratch, room);
  near_the_cut_ = TakeArray<int32_t>(scratch, room);
  FindMaxima();
  max_ = kernels_.max(maxima_, slices);
}

bool CandidateTokens::CanDraw() const { return std::isfinite(max_); }

int32_t CandidateTokens::Best() const {
  int64_t slice = 0;
  while (maxima_[slice] != max_) ++slice;
  int64_t index = Slice(slice).begin;
  while (logits_[index] != max_) ++index;
  return IdAt(index);
}

void CandidateTokens::KeepCount(int32_t count) {
  // That many slices each have a token with at least the bound's logit.
  const int64_t slices = SlicesIn(std::ssize(logits_));
  float bound = LogitBelow(1);
  if (count <= slices) {
    std::copy_n(maxima_, slices, weights_);
    std::nth_element(weights_, weights_ + count - 1, weights_ + slices,
                     std::greater());
    bound = std::max(bound, weights_[count - 1]);
  }
  DropBelow(bound);
  KeepAmount(count, [](int32_t /*index*/) { return 1; });
}

void CandidateTokens::KeepMass(Mass mass, Mass total) {
  // All that this drops cannot add up to more than the cut has to spare.
  DropBelow(LogitBelow(static_cast<double>(total - mass) /
                       static_cast<double>(logits_.size())));
  kernels_.softmax_weights(logits_.data(), max_, temperature_,
                           std::ssize(logits_), weights_);
  KeepAmount(mass, [weights = weights_](int32_t index) {
    return ToMass(weights[index]);
  });
}

Mass CandidateTokens::Weigh(Mass least) {
  least_weight_ = static_cast<float>(least) / kMassOfTheBest;
  const float bound = LogitBelow(static_cast<double>(least));
  Mass total = 0;
  for (int64_t i = 0; i < SlicesIn(std::ssize(logits_)); ++i) {
    const Range slice = Slice(i);
    masses_[i] =
        maxima_[i] < bound
            ? 0
            : kernels_.sum_masses(&logits_[slice.begin], max_, temperature_,
                                  least_weight_, slice.size());
    total += masses_[i];
  }
  return total;
}

int32_t CandidateTokens::TokenAt(Mass point) const {
  int64_t index = 0;
  for (; point >= masses_[index]; ++index) point -= masses_[index];
  const Range slice = Slice(index);
  kernels_.softmax_weights(&logits_[slice.begin], max_, temperature_,
                           slice.size(), weights_);
  for (int64_t i = 0;; ++i) {
    if (weights_[i] >= least_weight_) point -= ToMass(weights_[i]);
    if (point < 0) return IdAt(slice.begin + i);
  }
}

int64_t CandidateTokens::SlicesIn(int64_t tokens) {
  return DivideRoundingUp(tokens, kCandidatesPerSlice);
}

Range CandidateTokens::Slice(int64_t index) const {
  const int64_t first = index * kCandidatesPerSlice;
  return {first,
          std::min<int64_t>(first + kCandidatesPerSlice, std::ssize(logits_))};
}

int32_t CandidateTokens::IdAt(int64_t index) const {
  return ids_ != nullptr ? ids_[index] : static_cast<int32_t>(index);
}

void CandidateTokens::FindMaxima() {
  for (int64_t i = 0; i < SlicesIn(std::ssize(logits_)); ++i) {
    const Range slice = Slice(i);
    maxima_[i] = kernels_.max(&logits_[slice.begin], slice.size());
  }
}

float CandidateTokens::LogitBelow(double mass) const {
  // Far more than the error of a weight.
  constexpr double kMargin = 1e-3;
  const double exponent = std::log(std::max(mass, 1.0) / kMassOfTheBest);
  return static_cast<float>(
      std::max<double>(max_ + temperature_ * (exponent - kMargin),
                       std::numeric_limits<float>::lowest()));
}

void CandidateTokens::DropBelow(float logit) {
  int64_t kept = 0;
  for (int64_t i = 0; i < SlicesIn(std::ssize(logits_)); ++i) {
    if (maxima_[i] < logit) continue;
    const Range slice = Slice(i);
    kept += kernels_.keep_logits(
        &logits_[slice.begin], ids_ != nullptr ? ids_ + slice.begin : nullptr,
        static_cast<int32_t>(slice.begin), slice.size(), logit,
        kept_logits_ + kept, kept_ids_ + kept);
  }
  logits_ = std::span(kept_logits_, kept);
  ids_ = kept_ids_;
  floor_ = logit;
  FindMaxima();
}

// It follows DropBelow().
template <typename AmountAt>
void CandidateTokens::KeepAmount(int64_t amount, const AmountAt& amount_at) {
  constexpr int kBuckets = 1024;
  constexpr int32_t kEnd = -1;
  struct Bucket {
    int64_t amount = 0;
    int32_t first = kEnd;
  };
  std::array<Bucket, kBuckets + 1> buckets;
  float* const logits = kept_logits_;
  const float max = max_;
  // Finite, or the best token's distance of 0 would give NaN.
  const float buckets_per_logit =
      std::min(kBuckets / (max - floor_), std::numeric_limits<float>::max());
  const auto count = static_cast<int32_t>(logits_.size());
  for (int32_t i = 0; i < count; ++i) {
    const float distance = (max - logits[i]) * buckets_per_logit;
    Bucket& bucket =
        buckets[distance < kBuckets ? static_cast<int>(distance) : kBuckets];
    bucket.amount += amount_at(i);
    next_in_bucket_[i] = std::exchange(bucket.first, i);
  }

  int cut = 0;
  for (; buckets[cut].amount < amount; ++cut) {
    if (cut == kBuckets) return;  // All of them are too few.
    amount -= buckets[cut].amount;
  }
  int32_t* end = near_the_cut_;
  for (int32_t i = buckets[cut].first; i != kEnd; i = next_in_bucket_[i]) {
    *end++ = i;
  }
  const auto ranks_before = [&](int32_t a, int32_t b) {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  };
  const int32_t* const last =
      SelectByAmount({near_the_cut_, end}, amount, ranks_before, amount_at);
  // Some of these may tie with the last.
  for (const int32_t* lost = last + 1; lost < end; ++lost) {
    logits[*lost] = -std::numeric_limits<float>::infinity();
  }
  DropBelow(logits[*last]);
}

}  // namespace lockstep::ops::cpu
