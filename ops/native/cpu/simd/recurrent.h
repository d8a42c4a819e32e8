#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_H_

#include <cstdint>

// What the recurrent kernels take.
namespace lockstep::ops::cpu {

// Something that each token of a sequence has, from its first in the step on.
template <typename T>
struct PerToken {
  T* At(int64_t token) const { return first + token * stride; }

  T* first = nullptr;
  int64_t stride = 0;
};

// One head of one sequence, as ops::Recurrence describes it.
struct RecurrentHead {
  int64_t tokens;  // At least 1.
  int64_t key_dim;
  int64_t value_dim;
  PerToken<const float> queries;
  PerToken<const float> keys;
  PerToken<const float> values;
  PerToken<const float> decays;
  PerToken<const float> rates;  // Null without the delta rule.
  float scale;
  float* state;  // Panels of [key_dim][kPanelWidth].
  PerToken<float> out;
};

// Some channels of one sequence, as ops::CausalConvolution describes them.
struct ConvolvedChannels {
  static constexpr int64_t kMaxChannels = 256;

  // `token` is negative for the rows before the step.
  const float* Row(int64_t token) const {
    return token < 0 ? earlier.At(token + taps - 1) : x.At(token);
  }

  int64_t tokens;
  int64_t channels;
  int64_t taps;
  const float* filters;
  PerToken<const float> earlier;  // The taps - 1 rows before `x`.
  PerToken<const float> x;
  PerToken<float> out;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_H_
