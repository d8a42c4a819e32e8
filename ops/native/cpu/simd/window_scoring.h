#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_WINDOW_SCORING_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_WINDOW_SCORING_H_

#include <cstdint>

namespace lockstep::ops::cpu {

// The query heads of one token that read one KV head, and its pooled keys.
struct WindowScoring {
  // No instruction set has more lanes.
  static constexpr int64_t kMostLanes = 16;

  const float* queries;
  int64_t head_stride;
  int64_t heads;
  int64_t head_dim;
  float scale;

  const float* pooled;  // Of this KV head in page 0.
  int64_t page_stride;
  const int32_t* pages;

  float* scratch;  // kMostLanes * head_dim.
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_WINDOW_SCORING_H_
