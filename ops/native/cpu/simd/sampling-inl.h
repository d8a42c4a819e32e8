// Kernels over the logits of a draw.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_SAMPLING_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_SAMPLING_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_SAMPLING_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_SAMPLING_INL_H_
#endif

#include <cstdint>
#include <limits>

#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// Only AVX-512 converts to 64-bit integers, so a mass is summed as two halves
// of 20 bits. Every step after the weight is exact.
inline int64_t SumMasses(const float* x, float max, float temperature,
                         float least_weight, int64_t n) {
  constexpr float kWeightless = -std::numeric_limits<float>::infinity();
  const hn::RebindToSigned<Floats> integers;
  auto highs = hn::Zero(integers);
  auto lows = hn::Zero(integers);
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec shifted =
        hn::Sub(LoadUpTo(x + i, n - i, kWeightless), Splat(max));
    const Vec weight = SoftmaxExp(hn::Div(shifted, Splat(temperature)));
    const Vec scaled = hn::IfThenElseZero(hn::Ge(weight, Splat(least_weight)),
                                          hn::Mul(weight, Splat(0x1p20F)));
    // Adding 2^23 leaves a whole number in the low bits.
    const auto low_bits = [&](Vec whole) HWY_ATTR {
      const Vec rounder = Splat(0x1p23F);
      return hn::Sub(hn::BitCast(integers, hn::Add(whole, rounder)),
                     hn::BitCast(integers, rounder));
    };
    const Vec high = hn::Trunc(scaled);
    const Vec low = hn::Trunc(hn::Mul(hn::Sub(scaled, high), Splat(0x1p20F)));
    highs = hn::Add(highs, low_bits(high));
    lows = hn::Add(lows, low_bits(low));
  }
  return (int64_t{hn::GetLane(hn::SumOfLanes(integers, highs))} << 20) +
         hn::GetLane(hn::SumOfLanes(integers, lows));
}

inline int64_t KeepLogits(const float* x, const int32_t* ids_or_null,
                          int32_t first_id, int64_t n, float least, float* kept,
                          int32_t* kept_ids) {
  constexpr float kNever = std::numeric_limits<float>::quiet_NaN();
  const hn::RebindToSigned<Floats> integers;
  const auto lanes = hn::Iota(integers, 0);
  int64_t count = 0;
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec v = LoadUpTo(x + i, n - i, kNever);
    const auto keep = hn::Ge(v, Splat(least));
    const auto ids =
        ids_or_null != nullptr
            ? hn::LoadU(integers, ids_or_null + i)
            : hn::Add(lanes, hn::Set(integers, first_id + static_cast<int>(i)));
    hn::StoreU(hn::Compress(v, keep), kFloats, kept + count);
    hn::StoreU(hn::Compress(ids, hn::RebindMask(integers, keep)), integers,
               kept_ids + count);
    count += static_cast<int64_t>(hn::CountTrue(kFloats, keep));
  }
  return count;
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_SAMPLING_INL_H_
