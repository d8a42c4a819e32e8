// The vector type of the kernels, and its loads and stores.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_VECTOR_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_VECTOR_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_VECTOR_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_VECTOR_INL_H_
#endif

#include <algorithm>
#include <array>
#include <numbers>
#include <string_view>

#include "hwy/highway.h"
#include "ops/native/cpu/simd/kernel_table.h"
#include "ops/native/cpu/simd/panels.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET <= HWY_AVX3
inline constexpr std::string_view kIsa = "avx512";
#elif HWY_TARGET == HWY_AVX2
inline constexpr std::string_view kIsa = "avx2";
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
inline constexpr std::string_view kIsa = "neon";
#else
inline constexpr std::string_view kIsa = "portable";
#endif

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Ints = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using Vec = hn::Vec<Floats>;
using IntVec = hn::Vec<Ints>;
inline constexpr Floats kFloats;
inline constexpr Ints kInts;
inline constexpr Words kWords;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vec Splat(float value) { return hn::Set(kFloats, value); }

HWY_INLINE float SumOf(Vec v) {
  return hn::GetLane(hn::SumOfLanes(kFloats, v));
}

HWY_INLINE float MaxOf(Vec v) {
  return hn::GetLane(hn::MaxOfLanes(kFloats, v));
}

// exp(x) for |x| <= 80, within 3e-7 of its value; NaN gives NaN. That range
// lets it take half the instructions of Highway's.
HWY_INLINE Vec BoundedExp(Vec x) {
  // Adding this leaves round(x / ln 2), as an f32's exponent, in the low bits.
  const Vec rounder = Splat(0x1.8p23F + 127);
  const Vec rounded =
      hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), rounder);
  const Vec power = hn::Sub(rounded, rounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  Vec rest = hn::NegMulAdd(power, Splat(0.693359375F), x);
  rest = hn::NegMulAdd(power, Splat(-2.12194440e-4F), rest);
  Vec series = Splat(1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, Splat(term));
  }
  const auto two_to_power = hn::ShiftLeft<23>(hn::BitCast(kWords, rounded));
  return hn::Mul(series, hn::BitCast(kFloats, two_to_power));
}

// exp(x) for x <= 0. Results under 1e-26 become 0: they weigh nothing beside
// exp(0), and subnormals are very slow on x86.
HWY_INLINE Vec SoftmaxExp(Vec x) {
  const Vec least = Splat(-60);
  const auto negligible = hn::Lt(x, least);
  return hn::IfThenZeroElse(negligible,
                            BoundedExp(hn::IfThenElse(negligible, least, x)));
}

// A row's tail goes through these two, so it runs the same arithmetic as the
// full vectors before it. `count` may exceed kLanes.
HWY_INLINE Vec LoadUpTo(const float* from, int64_t count, float padding = 0) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(kFloats, from);
  std::array<float, kLanes> lanes;
  lanes.fill(padding);
  std::copy_n(from, count, lanes.data());
  return hn::LoadU(kFloats, lanes.data());
}

HWY_INLINE void StoreUpTo(Vec v, int64_t count, float* to) {
  if (HWY_LIKELY(count >= kLanes)) {
    hn::StoreU(v, kFloats, to);
    return;
  }
  std::array<float, kLanes> lanes;
  hn::StoreU(v, kFloats, lanes.data());
  std::copy_n(lanes.data(), count, to);
}

// A strip of a panel's line is two vectors: the outputs from `first` on, and
// those that stand kHalfPanel after them.
struct Strip {
  // GCC would compile an implicit one without the target's instructions.
  HWY_INLINE Strip() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Strip(Vec first, Vec second) : low(first), high(second) {}

  Vec low;
  Vec high;
};

HWY_INLINE Strip LoadStrip(const float* line, int64_t first) {
  return {hn::LoadU(kFloats, line + first),
          hn::LoadU(kFloats, line + first + kHalfPanel)};
}

HWY_INLINE Vec LoadHalves(const F16* from) {
  if constexpr (kIsa == "portable") {
    // Highway's emulation would turn NaN and infinity into finite numbers.
    std::array<float, kLanes> wide = {};
    for (int64_t i = 0; i < kLanes; ++i) wide[i] = ToFloat(from[i]);
    return hn::LoadU(kFloats, wide.data());
  }
  return hn::PromoteTo(
      kFloats,
      hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
}

HWY_INLINE Strip LoadStrip(const F16* line, int64_t first) {
  return {LoadHalves(line + first), LoadHalves(line + first + kHalfPanel)};
}

HWY_INLINE Strip LoadStrip(const Bf16* line, int64_t first) {
  const auto pairs =
      hn::LoadU(kWords, reinterpret_cast<const uint32_t*>(line) + first);
  return {hn::BitCast(kFloats, hn::ShiftLeft<16>(pairs)),
          hn::BitCast(kFloats, hn::And(pairs, hn::Set(kWords, 0xFFFF0000)))};
}

HWY_INLINE void StoreStrip(Strip strip, int64_t first, float* line) {
  hn::StoreU(strip.low, kFloats, line + first);
  hn::StoreU(strip.high, kFloats, line + first + kHalfPanel);
}

HWY_INLINE Strip MulAddStrip(Vec factor, Strip strip, Strip sum) {
  return {hn::MulAdd(factor, strip.low, sum.low),
          hn::MulAdd(factor, strip.high, sum.high)};
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_VECTOR_INL_H_
