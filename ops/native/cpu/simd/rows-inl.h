// Kernels over one row of values.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_ROWS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_ROWS_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_ROWS_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_ROWS_INL_H_
#endif

#include <cmath>
#include <limits>

#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

inline void AddRows(const float* a, const float* b, int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    StoreUpTo(hn::Add(LoadUpTo(a + i, n - i), LoadUpTo(b + i, n - i)), n - i,
              out + i);
  }
}

inline void ScaleRow(const float* x, float factor, int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    StoreUpTo(hn::Mul(LoadUpTo(x + i, n - i), Splat(factor)), n - i, out + i);
  }
}

HWY_INLINE float MeanOf(const float* x, int64_t n) {
  Vec sum = hn::Zero(kFloats);
  for (int64_t i = 0; i < n; i += kLanes) {
    sum = hn::Add(sum, LoadUpTo(x + i, n - i));
  }
  return SumOf(sum) / static_cast<float>(n);
}

inline void Normalize(const float* x, const NormParams& params, int64_t n,
                      float* out) {
  const float mean = params.kind == NormKind::kLayer ? MeanOf(x, n) : 0;
  Vec squares = hn::Zero(kFloats);
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec centered = hn::Sub(LoadUpTo(x + i, n - i, mean), Splat(mean));
    squares = hn::MulAdd(centered, centered, squares);
  }
  const Vec scale = Splat(
      1 / std::sqrt(SumOf(squares) / static_cast<float>(n) + params.epsilon));

  const float* const weight = params.weight.data<float>();
  const float* const bias = params.bias.data<float>();
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec centered = hn::Sub(LoadUpTo(x + i, n - i), Splat(mean));
    Vec y = hn::Mul(hn::Mul(centered, scale), LoadUpTo(weight + i, n - i));
    if (bias != nullptr) y = hn::Add(y, LoadUpTo(bias + i, n - i));
    StoreUpTo(y, n - i, out + i);
  }
}

// x * sigmoid(z)
HWY_INLINE Vec TimesSigmoid(Vec x, Vec z) {
  const Vec exponent = hn::Max(hn::Min(hn::Neg(z), Splat(80)), Splat(-80));
  return hn::Div(x, hn::Add(Splat(1), BoundedExp(exponent)));
}

HWY_INLINE Vec SigmoidOf(Vec z) {
  // The bounds on the exponent would make a number of NaN.
  return TimesSigmoid(hn::IfThenElse(hn::IsNaN(z), z, Splat(1)), z);
}

// With erf from Abramowitz and Stegun, 7.1.26, which is within 1.5e-7.
HWY_INLINE Vec Gelu(Vec x) {
  const Vec z = hn::Mul(hn::Abs(x), Splat(0.70710678F));
  const Vec t = hn::Div(Splat(1), hn::MulAdd(z, Splat(0.3275911F), Splat(1)));
  Vec series = Splat(1.061405429F);
  for (const float term :
       {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0.0F}) {
    series = hn::MulAdd(series, t, Splat(term));
  }
  const Vec tail =
      hn::Mul(hn::Mul(series, Splat(0.5F)), SoftmaxExp(hn::Neg(hn::Mul(z, z))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(kFloats)), tail,
                                   hn::Sub(Splat(1), tail)));
}

HWY_INLINE Vec ApplyActivation(ActivationKind kind, Vec x) {
  switch (kind) {
    case ActivationKind::kSilu:
      return TimesSigmoid(x, x);
    case ActivationKind::kGelu:
      return Gelu(x);
    case ActivationKind::kGeluTanh: {
      // (1 + tanh(z)) / 2 is sigmoid(2z).
      const Vec cubic =
          hn::Mul(x, hn::MulAdd(hn::Mul(x, x), Splat(0.044715F), Splat(1)));
      return TimesSigmoid(x, hn::Mul(cubic, Splat(1.5957691216F)));
    }
    case ActivationKind::kSigmoid:
      return SigmoidOf(x);
    case ActivationKind::kRelu:
      break;
  }
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kFloats)), x);
}

inline void Activate(ActivationKind kind, const float* x,
                     const float* multiplier_or_null, int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    Vec y = ApplyActivation(kind, LoadUpTo(x + i, n - i));
    if (multiplier_or_null != nullptr) {
      y = hn::Mul(y, LoadUpTo(multiplier_or_null + i, n - i));
    }
    StoreUpTo(y, n - i, out + i);
  }
}

inline void Rotate(const float* angles, int64_t n, float* x) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec cos = LoadUpTo(angles + i, n - i);
    const Vec sin = LoadUpTo(angles + n + i, n - i);
    const Vec first = LoadUpTo(x + i, n - i);
    const Vec second = LoadUpTo(x + n + i, n - i);
    StoreUpTo(hn::NegMulAdd(second, sin, hn::Mul(first, cos)), n - i, x + i);
    StoreUpTo(hn::MulAdd(first, sin, hn::Mul(second, cos)), n - i, x + n + i);
  }
}

inline float MaxOrNan(const float* x, int64_t n) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  Vec max = Splat(kLowest);
  auto any_nan = hn::IsNaN(max);
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec v = LoadUpTo(x + i, n - i, kLowest);
    max = hn::Max(max, v);
    any_nan = hn::Or(any_nan, hn::IsNaN(v));
  }
  return hn::AllFalse(kFloats, any_nan)
             ? MaxOf(max)
             : std::numeric_limits<float>::quiet_NaN();
}

inline void SoftmaxWeights(const float* x, float max, float temperature,
                           int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec shifted = hn::Sub(LoadUpTo(x + i, n - i, max), Splat(max));
    StoreUpTo(SoftmaxExp(hn::Div(shifted, Splat(temperature))), n - i, out + i);
  }
}

inline float SoftmaxSum(const float* x, float max, int64_t n) {
  constexpr float kWeightless = -std::numeric_limits<float>::infinity();
  Vec sum = hn::Zero(kFloats);
  // What rounding took from `sum`: after the best token, most of each weight.
  Vec lost = hn::Zero(kFloats);
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec v = LoadUpTo(x + i, n - i, kWeightless);
    const Vec weight = SoftmaxExp(hn::Sub(v, Splat(max)));
    const Vec next = hn::Add(sum, weight);
    lost = hn::Add(lost, hn::Sub(weight, hn::Sub(next, sum)));
    sum = next;
  }
  return SumOf(sum) + SumOf(lost);
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_ROWS_INL_H_
