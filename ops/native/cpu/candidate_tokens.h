#ifndef LOCKSTEP_OPS_NATIVE_CPU_CANDIDATE_TOKENS_H_
#define LOCKSTEP_OPS_NATIVE_CPU_CANDIDATE_TOKENS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops::cpu {

// Weights are summed as integers, so the order of the sum does not matter. The
// likeliest token has 2^40, which leaves room for 2^23 tokens.
using Mass = int64_t;
inline constexpr float kMassOfTheBest = 0x1p40F;

inline Mass ToMass(float weight) {
  return static_cast<Mass>(weight * kMassOfTheBest);
}

// The tokens that a draw can still pick, in the order of their ids. Nothing is
// sorted: a cheap bound first drops most of those that a cut would, and a
// histogram of the rest shows where the cut lies.
class CandidateTokens {
 public:
  static int64_t ScratchBytes(int64_t vocabulary);

  // Starts with the whole vocabulary. `scratch` is aligned for a Mass.
  CandidateTokens(std::span<const float> logits, float temperature,
                  std::byte* scratch);

  // Whether the largest logit is finite, and none is NaN. The rest needs that.
  bool CanDraw() const;

  // The first token with the largest logit.
  int32_t Best() const;

  // These need a temperature above 0. The cuts keep tokens in the order of
  // their rank, until there are `count`, or until they have `mass`, which is
  // part of the `total` that Weigh() gave.
  void KeepCount(int32_t count);
  void KeepMass(Mass mass, Mass total);

  // The sum of those masses that are at least `least`.
  Mass Weigh(Mass least = 0);
  // The token at a `point` within what the last call, to Weigh(), has summed.
  int32_t TokenAt(Mass point) const;

 private:
  static int64_t SlicesIn(int64_t tokens);
  Range Slice(int64_t index) const;
  int32_t IdAt(int64_t index) const;
  void FindMaxima();

  // Every token with a lower logit has less than `mass`, or none.
  float LogitBelow(double mass) const;
  void DropBelow(float logit);
  template <typename AmountAt>
  void KeepAmount(int64_t amount, const AmountAt& amount_at);

  const KernelTable& kernels_ = Kernels();
  const float temperature_;
  float max_ = 0;
  float floor_ = 0;         // What DropBelow() was given last.
  float least_weight_ = 0;  // What Weigh() was given last.

  std::span<const float> logits_;  // The caller's, or `kept_logits_`.
  const int32_t* ids_ = nullptr;   // Null while none has been dropped.

  // Scratch memory for each slice of the candidates.
  Mass* masses_;
  float* maxima_;
  // And for each candidate.
  float* kept_logits_;
  int32_t* kept_ids_;
  float* weights_;
  int32_t* next_in_bucket_;
  int32_t* near_the_cut_;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_CANDIDATE_TOKENS_H_
