#ifndef LOCKSTEP_OPS_QUANTIZATION_H_
#define LOCKSTEP_OPS_QUANTIZATION_H_

#include "ops/dtype.h"

// How every device rounds a group of weights to integers and a scale.

namespace lockstep::ops {

// The integers run from -limit to limit - 1.
constexpr int QuantizedLimit(DType dtype) {
  return 1 << (QuantizedBits(dtype) - 1);
}

// Each trial stretches the group so that its weight of largest magnitude lands
// on -TrialReach(), rounds the rest, and fits a scale to those integers. The
// scale with the least squared error is kept.
inline constexpr int kScaleTrials = 8;

constexpr float TrialReach(DType dtype, int trial) {
  const float step = dtype == DType::kInt8 ? 0.75F : 0.25F;
  const int exact_trial = dtype == DType::kInt8 ? kScaleTrials - 1 : 4;
  return static_cast<float>(QuantizedLimit(dtype)) +
         step * static_cast<float>(trial - exact_trial);
}

// Ties go to even. `value` is finite.
constexpr float NearestQuantized(DType dtype, float value) {
  constexpr float kRounder = 0x1.8p23F;
  const auto limit = static_cast<float>(QuantizedLimit(dtype));
  if (value < -limit) return -limit;
  if (value > limit - 1) return limit - 1;
  return value + kRounder - kRounder;
}

// A group with no larger weight has a scale that f16 rounds to 0.
inline constexpr float kNegligibleWeight = 0x1p-30F;

// The scale for a group of `weights`, before it is rounded to f16. It is NaN
// if any of them is not finite.
constexpr float BestScale(DType dtype, const float* weights, int count) {
  float peak = kNegligibleWeight;
  float nan_or_zero = 0;
  for (int i = 0; i < count; ++i) {
    if (weights[i] * weights[i] > peak * peak) peak = weights[i];
    nan_or_zero += weights[i] * 0;
  }
  if (nan_or_zero != 0) return nan_or_zero;
  float best_scale = 0;
  float best_fit = 0;
  for (int trial = 0; trial < kScaleTrials; ++trial) {
    float products = 0;
    float squares = 0;
    for (int i = 0; i < count; ++i) {
      const float relative = weights[i] / peak;
      const float q =
          NearestQuantized(dtype, relative * -TrialReach(dtype, trial));
      products += q * relative;
      squares += q * q;
    }
    // The error is a constant less `products` times the scale.
    if (squares > 0 && products / squares * products > best_fit) {
      best_scale = products / squares;
      best_fit = best_scale * products;
    }
  }
  return best_scale * peak;
}

// The integer for `weight`, given its group's scale as it is stored.
constexpr int QuantizedWeight(DType dtype, float weight, float scale) {
  const bool usable = scale < 0 || scale > 0;  // NaN is not.
  return usable ? static_cast<int>(NearestQuantized(dtype, weight / scale)) : 0;
}

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_QUANTIZATION_H_
