// Multiplies two bf16 inputs at a time, with AVX-512's `vdpbf16ps`.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_BF16_PAIRS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_BF16_PAIRS_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_BF16_PAIRS_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_BF16_PAIRS_INL_H_
#endif

#include <algorithm>
#include <array>

#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// As a type of weights, it makes one line of each two lines of bf16.
struct Bf16Pair {
  uint32_t bits;
};

// Highway 1.0 lacks these instructions. They are written in assembly, so that
// no other kernel need be compiled once more for them.
#if HWY_TARGET <= HWY_AVX3
// NOLINTBEGIN(portability-simd-intrinsics)

// Each lane gets one output's weights from both lines.
HWY_INLINE Strip LoadStrip(const Bf16Pair* lines, int64_t /*first*/) {
  constexpr __mmask32 kOdd = 0xAAAAAAAA;
  const __m512i even = _mm512_loadu_si512(lines);
  const __m512i odd = _mm512_loadu_si512(lines + kHalfPanel);
  return {{_mm512_castsi512_ps(_mm512_mask_blend_epi16(
              kOdd, even, _mm512_bslli_epi128(odd, 2)))},
          {_mm512_castsi512_ps(_mm512_mask_blend_epi16(
              kOdd, _mm512_bsrli_epi128(even, 2), odd))}};
}

HWY_INLINE Strip MulAddStripOf(Bf16Pair /*type*/, Vec factor, Strip strip,
                               Strip sum) {
  asm("vdpbf16ps %2, %1, %0"
      : "+v"(sum.low.raw)
      : "v"(strip.low.raw), "v"(factor.raw));
  asm("vdpbf16ps %2, %1, %0"
      : "+v"(sum.high.raw)
      : "v"(strip.high.raw), "v"(factor.raw));
  return sum;
}

inline void PackPairs(const float* x, int64_t n, float* row,
                      int64_t block_stride) {
  for (int64_t pair = 0; 2 * pair < n; pair += kLanes) {
    const int64_t left = n - 2 * pair;
    const Vec first = LoadUpTo(x + 2 * pair, left);
    const Vec second = left > kLanes
                           ? LoadUpTo(x + 2 * pair + kLanes, left - kLanes)
                           : hn::Zero(kFloats);
    Vec pairs;
    asm("vcvtne2ps2bf16 %1, %2, %0"
        : "=v"(pairs.raw)
        : "v"(first.raw), "v"(second.raw));
    hn::StoreU(pairs, kFloats,
               row + pair / kPanelWidth * block_stride + pair % kPanelWidth);
  }
}

// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_BF16_PAIRS_INL_H_
