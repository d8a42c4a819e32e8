// Kernels of the layers that keep a state.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_INL_H_
#endif

#include <algorithm>
#include <array>

#include "hwy/contrib/math/math-inl.h"
#include "ops/base/causal_convolution.h"
#include "ops/native/cpu/simd/recurrent.h"
#include "ops/native/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// A step's rows lie too far apart for the processor to see the next one coming,
// so the kernels ask for it this many tokens early.
inline constexpr int64_t kTokensAhead = 3;

HWY_INLINE void PrefetchValues(const float* from, int64_t count) {
  constexpr int64_t kPerLine = 64 / sizeof(float);
  for (int64_t i = 0; i < count; i += kPerLine) __builtin_prefetch(from + i);
}

HWY_INLINE Strip ZeroedStrip() { return {Splat(0), Splat(0)}; }

HWY_INLINE Strip StripTimes(Strip strip, Vec factor) {
  return {hn::Mul(strip.low, factor), hn::Mul(strip.high, factor)};
}

// These two take a strip of a row that ends after `count` values.
HWY_INLINE Strip LoadStripUpTo(const float* from, int64_t count) {
  return {LoadUpTo(from, count),
          count > kHalfPanel ? LoadUpTo(from + kHalfPanel, count - kHalfPanel)
                             : Splat(0)};
}

HWY_INLINE void StoreStripUpTo(Strip strip, int64_t count, float* to) {
  StoreUpTo(strip.low, count, to);
  if (count > kHalfPanel) {
    StoreUpTo(strip.high, count - kHalfPanel, to + kHalfPanel);
  }
}

// Takes the strip of the state at `column` through all tokens, while it stays
// in the L1 cache. A token costs one pass over it, which also sums S^T k for
// the next token. The first token's sum is the same chain in a pass of its own.
template <bool kDeltaRule>
void RecurInStrip(const RecurrentHead& head, int64_t column) {
  const int64_t key_dim = head.key_dim;
  const int64_t count = head.value_dim - column;
  float* const state = head.state +
                       column / kPanelWidth * key_dim * kPanelWidth +
                       column % kPanelWidth;
  Strip recalled = ZeroedStrip();
  if constexpr (kDeltaRule) {
    for (int64_t i = 0; i < key_dim; ++i) {
      recalled = MulAddStrip(Splat(head.keys.first[i]),
                             LoadStrip(state + i * kPanelWidth, 0), recalled);
    }
  }
  for (int64_t token = 0; token < head.tokens; ++token) {
    if (const int64_t ahead = token + kTokensAhead; ahead < head.tokens) {
      PrefetchValues(head.queries.At(ahead), key_dim);
      PrefetchValues(head.keys.At(ahead), key_dim);
      PrefetchValues(head.values.At(ahead) + column, kPanelWidth);
      PrefetchValues(head.out.At(ahead) + column, kPanelWidth);
    }
    const int64_t next = std::min(token + 1, head.tokens - 1);
    const float* const query = head.queries.At(token);
    const float* const key = head.keys.At(token);
    const float* const next_key = head.keys.At(next);
    const float decay = *head.decays.At(token);
    Strip written = LoadStripUpTo(head.values.At(token) + column, count);
    if constexpr (kDeltaRule) {
      written = StripTimes(MulAddStrip(Splat(-decay), recalled, written),
                           Splat(*head.rates.At(token)));
      recalled = ZeroedStrip();
    }
    Strip read = ZeroedStrip();
#pragma GCC unroll 4
    for (int64_t i = 0; i < key_dim; ++i) {
      float* const line = state + i * kPanelWidth;
      const Strip updated = MulAddStrip(
          Splat(key[i]), written, StripTimes(LoadStrip(line, 0), Splat(decay)));
      StoreStrip(updated, 0, line);
      read = MulAddStrip(Splat(query[i]), updated, read);
      if constexpr (kDeltaRule) {
        recalled = MulAddStrip(Splat(next_key[i]), updated, recalled);
      }
    }
    StoreStripUpTo(StripTimes(read, Splat(head.scale)), count,
                   head.out.At(token) + column);
  }
}

inline void Recur(const RecurrentHead& head) {
  const auto recur =
      head.rates.first != nullptr ? RecurInStrip<true> : RecurInStrip<false>;
  for (int64_t column = 0; column < head.value_dim; column += kLanes) {
    if (column % kPanelWidth < kHalfPanel) recur(head, column);
  }
}

inline void Convolve(const ConvolvedChannels& block) {
  constexpr int64_t kWidth = ConvolvedChannels::kMaxChannels;
  const int64_t n = block.channels;
  // Transposed, so that lanes are channels.
  std::array<float, CausalConvolution::kMaxTaps * kWidth> weights;
  for (int64_t tap = 0; tap < block.taps; ++tap) {
    for (int64_t i = 0; i < n; ++i) {
      weights[tap * kWidth + i] = block.filters[i * block.taps + tap];
    }
  }
  std::array<const float*, CausalConvolution::kMaxTaps> rows;
  for (int64_t token = 0; token < block.tokens; ++token) {
    if (const int64_t ahead = token + kTokensAhead; ahead < block.tokens) {
      PrefetchValues(block.x.At(ahead), n);
      PrefetchValues(block.out.At(ahead), n);
    }
    for (int64_t tap = 0; tap < block.taps; ++tap) {
      rows[tap] = block.Row(token - block.taps + 1 + tap);
    }
    for (int64_t i = 0; i < n; i += kLanes) {
      Vec sum = Splat(0);
      for (int64_t tap = 0; tap < block.taps; ++tap) {
        sum = hn::MulAdd(LoadUpTo(&weights[tap * kWidth + i], n - i),
                         LoadUpTo(rows[tap] + i, n - i), sum);
      }
      StoreUpTo(TimesSigmoid(sum, sum), n - i, block.out.At(token) + i);
    }
  }
}

inline void OpenDeltaGates(const float* speeds, const float* biases, int64_t n,
                           float* decays, float* rates) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec x =
        hn::Add(LoadUpTo(decays + i, n - i), LoadUpTo(biases + i, n - i));
    const Vec softplus =
        hn::Add(hn::Max(x, Splat(0)),
                hn::Log1p(kFloats, SoftmaxExp(hn::Neg(hn::Abs(x)))));
    const Vec loss = hn::Mul(LoadUpTo(speeds + i, n - i), softplus);
    StoreUpTo(SoftmaxExp(hn::Neg(loss)), n - i, decays + i);
    StoreUpTo(SigmoidOf(LoadUpTo(rates + i, n - i)), n - i, rates + i);
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_RECURRENT_INL_H_
