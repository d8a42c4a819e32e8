// Loads and stores of the KV cache's elements.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/base/write_kv.h"
#include "ops/native/cpu/simd/kv_pages.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

inline constexpr hn::Rebind<int8_t, Floats> kCachedIntegers;

// Without their scales.
HWY_INLINE Strip LoadStrip(const int8_t* line, int64_t first) {
  const auto widen = [](const int8_t* from) HWY_ATTR {
    return hn::ConvertTo(
        kFloats, hn::PromoteTo(kInts, hn::LoadU(kCachedIntegers, from)));
  };
  return {widen(line + first), widen(line + first + kHalfPanel)};
}

// Those of a vector of tokens that lie in `range`, which may reach beyond it.
HWY_INLINE hn::Mask<Floats> LanesIn(Range range) {
  const auto first = [](int64_t count) HWY_ATTR {
    return hn::FirstN(kFloats, std::clamp<int64_t>(count, 0, kLanes));
  };
  return hn::AndNot(first(range.begin), first(range.end));
}

// NaN stays.
HWY_INLINE Vec SaturateAsF16(Vec v) {
  const Vec limit = Splat(kMaxF16);
  return hn::IfThenElse(hn::Gt(hn::Abs(v), limit), hn::CopySign(limit, v), v);
}

HWY_INLINE float CacheScaleOf(const float* x, int64_t n) {
  Vec largest = hn::Zero(kFloats);
  auto any_nan = hn::IsNaN(largest);
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vec v = LoadUpTo(x + i, n - i);
    largest = hn::Max(largest, hn::Abs(v));
    any_nan = hn::Or(any_nan, hn::IsNaN(v));
  }
  return hn::AllFalse(kFloats, any_nan)
             ? std::min(MaxOf(largest), kMaxF16) / kMaxCachedInteger
             : std::numeric_limits<float>::quiet_NaN();
}

HWY_INLINE void StoreCached(Vec v, float /*scale*/, float* to) {
  hn::StoreU(v, kFloats, to);
}

HWY_INLINE void StoreCached(Vec v, float /*scale*/, F16* to) {
  if constexpr (kIsa == "portable") {
    // Highway's emulation truncates instead of rounding.
    std::array<float, kLanes> lanes;
    hn::StoreU(v, kFloats, lanes.data());
    std::ranges::transform(lanes, to, FromFloat<F16>);
  } else {
    std::array<hwy::float16_t, kLanes> halves;
    hn::StoreU(hn::DemoteTo(Halves(), SaturateAsF16(v)), Halves(),
               halves.data());
    std::memcpy(to, halves.data(), sizeof(halves));
  }
}

HWY_INLINE void StoreCached(Vec v, float scale, int8_t* to) {
  const Vec quotient = std::isnormal(scale)
                           ? hn::Div(SaturateAsF16(v), Splat(scale))
                           : hn::Zero(kFloats);
  // This rounds to even on every target, and leaves the integer in the low
  // bits.
  const Vec rounder = Splat(0x1.8p23F);
  const auto rounded = hn::Sub(hn::BitCast(kInts, hn::Add(quotient, rounder)),
                               hn::BitCast(kInts, rounder));
  hn::StoreU(hn::DemoteTo(kCachedIntegers, rounded), kCachedIntegers, to);
}

// Converts `count` values, but no more than a line, and pads it with zeros.
template <typename T>
HWY_INLINE void ConvertLine(const float* x, int64_t count, float scale,
                            T* line) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < kPanelWidth; i += kLanes) {
    StoreCached(i < count ? LoadUpTo(x + i, count - i) : hn::Zero(kFloats),
                scale, line + i);
  }
}

inline void ToF16(const float* x, int64_t n, F16* out) {
  for (int64_t i = 0; i < n; i += kPanelWidth) {
    std::array<F16, kPanelWidth> line;
    ConvertLine(x + i, n - i, /*scale=*/1, line.data());
    CopyLine(line.data(), n - i, out + i);
  }
}

template <typename T>
void StoreTokenAs(const float* key, const float* value, int64_t head_dim,
                  int64_t token, T* keys, T* values) {
  float key_scale = 1;
  float value_scale = 1;
  if constexpr (kHasScales<T>) {
    ScalesOf(keys, head_dim)[token] = key_scale = CacheScaleOf(key, head_dim);
    ScalesOf(values, head_dim)[token] = value_scale =
        CacheScaleOf(value, head_dim);
  }
  for (int64_t dim = 0; dim < head_dim; dim += kPanelWidth) {
    std::array<T, kPanelWidth> line;
    ConvertLine(key + dim, head_dim - dim, key_scale, line.data());
    ConvertLine(value + dim, head_dim - dim, value_scale,
                values + ValueOffset(token, dim));
    T* const column = keys + KeyOffset(token, dim);
#pragma GCC unroll 32
    for (int64_t i = 0; i < kPanelWidth; ++i) column[i * kPageTokens] = line[i];
  }
}

inline void StoreToken(DType dtype, const float* key, const float* value,
                       int64_t head_dim, int64_t token, void* keys,
                       void* values) {
  VisitCacheType(dtype, [&]<typename T>(T) {
    StoreTokenAs(key, value, head_dim, token, static_cast<T*>(keys),
                 static_cast<T*>(values));
  });
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_KV_PAGES_INL_H_
