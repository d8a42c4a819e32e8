#ifndef LOCKSTEP_OPS_LOGIT_ADJUSTMENTS_H_
#define LOCKSTEP_OPS_LOGIT_ADJUSTMENTS_H_

#include <cstdint>
#include <limits>

// The arithmetic of AdjustLogits. It is constexpr so that CUDA kernels can call
// it too.
namespace lockstep::ops {

inline constexpr float kBannedLogit = -std::numeric_limits<float>::infinity();

// `changed` as the nearest finite value, unless `logit` itself is not finite.
constexpr float Saturate(float logit, float changed) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const bool is_finite = logit >= -kLargest && logit <= kLargest;
  if (!is_finite) return logit;
  if (changed > kLargest) return kLargest;
  return changed < -kLargest ? -kLargest : changed;
}

constexpr float Biased(float logit, float bias) {
  return bias == kBannedLogit ? kBannedLogit : Saturate(logit, logit + bias);
}

// `penalties` is a row of PenaltyRows::penalties.
constexpr float Penalized(float logit, int32_t occurrences,
                          const float* penalties) {
  if (occurrences == 0) return logit;
  const float repeat = penalties[0];
  const float presence = penalties[1];
  const float frequency = penalties[2];
  logit = Saturate(logit, logit > 0 ? logit / repeat : logit * repeat);
  logit = Saturate(logit, logit - presence);
  return Saturate(logit, logit - frequency * static_cast<float>(occurrences));
}

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_LOGIT_ADJUSTMENTS_H_
