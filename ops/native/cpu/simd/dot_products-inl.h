// The instructions that multiply quads of bytes, which Highway lacks.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_DOT_PRODUCTS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_DOT_PRODUCTS_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_DOT_PRODUCTS_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_DOT_PRODUCTS_INL_H_
#endif

#include <cstring>

#include "ops/native/cpu/simd/vector-inl.h"
#include "ops/quantization.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// Adds to each lane of `sum` the products of its four unsigned bytes of
// `weights` with the four signed bytes of `inputs`.
//
// With kDot it takes one instruction: VNNI's, or NEON's `sdot`. That is written
// in assembly, so that no other kernel need be compiled once more for it.
template <DType kType, bool kDot>
struct QuadProducts {
#if HWY_TARGET <= HWY_AVX2
  // A whole group of int4 products fits in 16 bits.
  static constexpr bool kShortSums = kType == DType::kInt4 && !kDot;

  static HWY_INLINE IntVec Prepare(IntVec weights) { return weights; }

  static HWY_INLINE IntVec Start(IntVec correction) {
    return kShortSums ? hn::Zero(kInts) : correction;
  }

  static HWY_INLINE IntVec Add(IntVec weights, IntVec inputs, IntVec sum) {
    if constexpr (kDot) {
#if HWY_TARGET == HWY_AVX2
      asm("%{vex%} vpdpbusd %2, %1, %0"
          : "+x"(sum.raw)
          : "x"(weights.raw), "x"(inputs.raw));
#else
      asm("vpdpbusd %2, %1, %0"
          : "+v"(sum.raw)
          : "v"(weights.raw), "v"(inputs.raw));
#endif
      return sum;
    }
    const IntVec pairs = MultiplyBytePairs(weights, inputs);
    if constexpr (kShortSums) {
      const hn::Repartition<int16_t, Ints> shorts;
      sum = hn::BitCast(
          kInts, hn::Add(hn::BitCast(shorts, sum), hn::BitCast(shorts, pairs)));
    } else {
      sum = hn::Add(sum, AddShortPairs(pairs));
    }
    // Or GCC would regroup the additions, and spill the products that wait.
    asm volatile("" : "+v"(sum.raw));
    return sum;
  }

  static HWY_INLINE IntVec Finish(IntVec sum, IntVec correction) {
    return kShortSums ? hn::Add(AddShortPairs(sum), correction) : sum;
  }

 private:
  // NOLINTBEGIN(portability-simd-intrinsics)
  static HWY_INLINE IntVec MultiplyBytePairs(IntVec weights, IntVec inputs) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_maddubs_epi16(weights.raw, inputs.raw)};
#else
    return {_mm512_maddubs_epi16(weights.raw, inputs.raw)};
#endif
  }

  static HWY_INLINE IntVec AddShortPairs(IntVec shorts) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_madd_epi16(shorts.raw, _mm256_set1_epi16(1))};
#else
    return {_mm512_madd_epi16(shorts.raw, _mm512_set1_epi16(1))};
#endif
  }
  // NOLINTEND(portability-simd-intrinsics)

#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
  // NEON multiplies signed bytes alone, so the limit comes off here.
  static HWY_INLINE IntVec Prepare(IntVec weights) {
    const auto limit = static_cast<int8_t>(QuantizedLimit(kType));
    return IntVec(vreinterpretq_s32_s8(
        vsubq_s8(vreinterpretq_s8_s32(weights.raw), vdupq_n_s8(limit))));
  }

  static HWY_INLINE IntVec Start(IntVec /*correction*/) {
    return hn::Zero(kInts);
  }

  static HWY_INLINE IntVec Add(IntVec weights, IntVec inputs, IntVec sum) {
    if constexpr (kDot) {
      asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
          : "+w"(sum.raw)
          : "w"(weights.raw), "w"(inputs.raw));
      return sum;
    }
    const int8x16_t w = vreinterpretq_s8_s32(weights.raw);
    const int8x16_t x = vreinterpretq_s8_s32(inputs.raw);
    const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)),
                                       vmull_high_s8(w, x));
    return IntVec(vpadalq_s16(sum.raw, pairs));
  }

  static HWY_INLINE IntVec Finish(IntVec sum, IntVec /*correction*/) {
    return sum;
  }

#else
  static HWY_INLINE IntVec Prepare(IntVec weights) { return weights; }

  static HWY_INLINE IntVec Start(IntVec correction) { return correction; }

  static IntVec Add(IntVec weights, IntVec inputs, IntVec sum) {
    for (int shift = 0; shift < 32; shift += 8) {
      const IntVec weight =
          hn::And(hn::ShiftRightSame(weights, shift), hn::Set(kInts, 0xFF));
      const IntVec input =
          hn::ShiftRight<24>(hn::ShiftLeftSame(inputs, 24 - shift));
      sum = hn::Add(sum, hn::Mul(weight, input));
    }
    return sum;
  }

  static HWY_INLINE IntVec Finish(IntVec sum, IntVec /*correction*/) {
    return sum;
  }
#endif
};

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_DOT_PRODUCTS_INL_H_
