// Kernels over one line of an image.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_PIXELS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PIXELS_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PIXELS_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_PIXELS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

inline void UnpackChannel(const uint32_t* pixels, int channel, float scale,
                          float offset, int64_t n, float* out) {
  std::array<uint32_t, kLanes> tail = {};
  for (int64_t i = 0; i < n; i += kLanes) {
    const uint32_t* words = pixels + i;
    if (n - i < kLanes) {
      std::copy_n(words, n - i, tail.data());
      words = tail.data();
    }
    const auto bytes =
        hn::And(hn::ShiftRightSame(hn::LoadU(kWords, words), 8 * channel),
                hn::Set(kWords, 0xFF));
    const Vec values = hn::ConvertTo(
        kFloats, hn::BitCast(hn::RebindToSigned<Floats>(), bytes));
    StoreUpTo(hn::MulAdd(values, Splat(scale), Splat(offset)), n - i, out + i);
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_PIXELS_INL_H_
