// Rounds weights and activations to integers.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZE_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZE_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZE_INL_H_
#endif

#include <algorithm>
#include <array>
#include <bit>

#include "ops/native/cpu/simd/kv_pages-inl.h"
#include "ops/native/cpu/simd/quantized_blocks.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// Each input's weights for the outputs of a panel.
using BlockOfFloats = std::array<float, kGroupInputs * kPanelWidth>;

HWY_INLINE Vec NearestQuantized(DType dtype, Vec value) {
  const auto limit = static_cast<float>(QuantizedLimit(dtype));
  return hn::Round(hn::Min(hn::Max(value, Splat(-limit)), Splat(limit - 1)));
}

// As BestScale(), for the outputs from the one that `weights` points at.
HWY_INLINE Vec BestScales(DType dtype, const float* weights) {
  Vec peak = Splat(kNegligibleWeight);
  Vec nan_or_zero = hn::Zero(kFloats);
  for (int i = 0; i < kGroupInputs; ++i) {
    const Vec weight = hn::Load(kFloats, weights + i * kPanelWidth);
    peak = hn::IfThenElse(hn::Gt(hn::Abs(weight), hn::Abs(peak)), weight, peak);
    nan_or_zero = hn::MulAdd(weight, hn::Zero(kFloats), nan_or_zero);
  }
  const Vec inverse = hn::Div(Splat(1), peak);
  Vec products[kScaleTrials];  // NOLINT(*-avoid-c-arrays)
  Vec squares[kScaleTrials];   // NOLINT(*-avoid-c-arrays)
  for (int trial = 0; trial < kScaleTrials; ++trial) {
    products[trial] = squares[trial] = hn::Zero(kFloats);
  }
  for (int i = 0; i < kGroupInputs; ++i) {
    const Vec relative =
        hn::Mul(hn::Load(kFloats, weights + i * kPanelWidth), inverse);
#pragma GCC unroll 8
    for (int trial = 0; trial < kScaleTrials; ++trial) {
      const Vec q = NearestQuantized(
          dtype, hn::Mul(relative, Splat(-TrialReach(dtype, trial))));
      products[trial] = hn::MulAdd(q, relative, products[trial]);
      squares[trial] = hn::MulAdd(q, q, squares[trial]);
    }
  }
  Vec best_scale = hn::Zero(kFloats);
  Vec best_fit = hn::Zero(kFloats);
  for (int trial = 0; trial < kScaleTrials; ++trial) {
    const Vec scale = hn::Div(products[trial], squares[trial]);
    const Vec fit = hn::Mul(scale, products[trial]);
    const auto better = hn::Gt(fit, best_fit);
    best_scale = hn::IfThenElse(better, scale, best_scale);
    best_fit = hn::IfThenElse(better, fit, best_fit);
  }
  return hn::MulAdd(best_scale, peak, nan_or_zero);
}

// Fills the words of the outputs from the one that `weights` and `words` point
// at.
template <DType kType>
HWY_INLINE void StoreIntegers(const float* weights, Vec scale,
                              uint32_t* words) {
  const auto usable = hn::Gt(hn::Abs(scale), hn::Zero(kFloats));
  const Vec inverse = hn::Div(Splat(1), scale);
  for (int input = 0; input < kGroupInputs; ++input) {
    const Vec ratio = hn::IfThenElseZero(
        usable,
        hn::Mul(hn::Load(kFloats, weights + input * kPanelWidth), inverse));
    const auto stored = hn::ConvertTo(
        kInts,
        hn::Add(NearestQuantized(kType, ratio), Splat(QuantizedLimit(kType))));
    const PlaceInBlock place(kType, 0, input);
    hn::StoreU(
        hn::Or(hn::LoadU(kWords, words + place.word),
               hn::ShiftLeftSame(hn::BitCast(kWords, stored), place.shift)),
        kWords, words + place.word);
  }
}

template <DType kType>
void QuantizeBlock(const BlockOfFloats& weights, std::byte* block) {
  alignas(64) std::array<float, kPanelWidth> scales;
  for (int64_t first = 0; first < kPanelWidth; first += kLanes) {
    hn::Store(BestScales(kType, &weights[first]), kFloats, &scales[first]);
  }
  std::fill_n(block, QuantizedBlockBytes(kType), std::byte{0});
  auto* const stored_scales = reinterpret_cast<F16*>(block);
  ToF16(scales.data(), kPanelWidth, stored_scales);
  for (int64_t first = 0; first < kHalfPanel; first += kLanes) {
    StoreStrip(LoadStrip(stored_scales, first), first, scales.data());
  }
  for (int64_t first = 0; first < kPanelWidth; first += kLanes) {
    StoreIntegers<kType>(
        &weights[first], hn::Load(kFloats, &scales[first]),
        reinterpret_cast<uint32_t*>(block + kScaleBytes) + first);
  }
}

template <typename T>
void WidenLines(const T* lines, int64_t count, BlockOfFloats& weights) {
  for (int64_t line = 0; line < count; ++line) {
    for (int64_t first = 0; first < kHalfPanel; first += kLanes) {
      StoreStrip(LoadStrip(lines + line * kPanelWidth, first), first,
                 &weights[line * kPanelWidth]);
    }
  }
  std::fill(weights.begin() + count * kPanelWidth, weights.end(), 0.0F);
}

// As RotateStage(), at every width, for each output.
inline void RotateBlock(BlockOfFloats& weights) {
  for (int width = 2; width <= kGroupInputs; width *= 2) {
    for (int i = 0; i < kGroupInputs; ++i) {
      const int mirror = i ^ (width - 1);
      if (mirror < i) continue;
      for (int64_t first = 0; first < kPanelWidth; first += kLanes) {
        float* const one = &weights[i * kPanelWidth + first];
        float* const other = &weights[mirror * kPanelWidth + first];
        const Vec a = hn::Load(kFloats, one);
        const Vec b = hn::Load(kFloats, other);
        hn::Store(hn::Add(a, b), kFloats, one);
        hn::Store(hn::Sub(a, b), kFloats, other);
      }
    }
  }
}

inline void QuantizePanel(DType from, const void* panel, int64_t depth,
                          DType to, std::byte* blocks) {
  alignas(64) BlockOfFloats weights;
  for (int64_t k = 0; k < depth;
       k += kGroupInputs, blocks += QuantizedBlockBytes(to)) {
    VisitFloatType(from, [&]<typename T>(T) {
      WidenLines(static_cast<const T*>(panel) + k * kPanelWidth,
                 std::min(kGroupInputs, depth - k), weights);
    });
    if (IsRotated(to)) RotateBlock(weights);
    if (to == DType::kInt8) {
      QuantizeBlock<DType::kInt8>(weights, blocks);
    } else {
      QuantizeBlock<DType::kInt4>(weights, blocks);
    }
  }
}

// As integers, magnitudes keep their order, and NaN is above them all.
HWY_INLINE IntVec MagnitudeBits(Vec v) {
  return hn::BitCast(kInts, hn::Abs(v));
}

inline constexpr int kVectorsPerGroup = kGroupInputs / kLanes;

template <int kWidth, typename V>
HWY_INLINE V Mirrored(V v) {
  const hn::DFromV<V> tag;
  if constexpr (kWidth == kLanes) {
    return hn::Reverse(tag, v);
  } else if constexpr (kWidth == 8) {
    return hn::Reverse8(tag, v);
  } else if constexpr (kWidth == 4) {
    return hn::Reverse4(tag, v);
  } else {
    return hn::Reverse2(tag, v);
  }
}

// As RotateStage(), at each width from kWidth on, for the vectors of a group.
template <int kWidth>
HWY_INLINE void RotateVectors(Vec* group) {
  if constexpr (kWidth <= kLanes) {
    const auto second_half =
        hn::ShiftLeft<32 - std::countr_zero(unsigned{kWidth})>(
            hn::Iota(kWords, 0));
    const Vec signs = hn::CopySign(Splat(1), hn::BitCast(kFloats, second_half));
#pragma GCC unroll 8
    for (int i = 0; i < kVectorsPerGroup; ++i) {
      group[i] = hn::MulAdd(group[i], signs, Mirrored<kWidth>(group[i]));
    }
  } else {
#pragma GCC unroll 8
    for (int i = 0; i < kVectorsPerGroup; ++i) {
      const int mirror = i ^ (kWidth / kLanes - 1);
      if (mirror < i) continue;
      const Vec first = group[i];
      group[i] = hn::Add(first, hn::Reverse(kFloats, group[mirror]));
      group[mirror] = hn::Sub(hn::Reverse(kFloats, first), group[mirror]);
    }
  }
  if constexpr (kWidth < kGroupInputs) RotateVectors<2 * kWidth>(group);
}

HWY_INLINE void QuantizeGroup(const float* x, DType weights,
                              ActivationGroup& out) {
  constexpr int kHalf = kVectorsPerGroup / 2;
  Vec group[kVectorsPerGroup];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 8
  for (int i = 0; i < kVectorsPerGroup; ++i) {
    group[i] = hn::LoadU(kFloats, x + i * kLanes);
  }
  if (IsRotated(weights)) RotateVectors<2>(group);

  // The floor keeps the scale's inverse finite.
  IntVec bits = MagnitudeBits(Splat(1e-30F));
#pragma GCC unroll 4
  for (int i = 0; i < kHalf; ++i) {
    const Strip pair(group[i], group[kHalf + i]);
    bits = hn::Max(hn::Max(bits, MagnitudeBits(hn::Add(pair.low, pair.high))),
                   hn::Max(MagnitudeBits(pair.low), MagnitudeBits(pair.high)));
  }
  const auto peak =
      std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, bits)));
  // Just under 127, so that two halves that both round up stay within 128.
  constexpr float kReach = 126.99F;
  const Vec inverse = Splat(kReach / peak);
  const hn::Rebind<int16_t, Floats> shorts;
  IntVec sum = hn::Zero(kInts);
#pragma GCC unroll 4
  for (int i = 0; i < kHalf; ++i) {
    const IntVec low = hn::NearestInt(hn::Mul(group[i], inverse));
    const IntVec high = hn::NearestInt(hn::Mul(group[kHalf + i], inverse));
    sum = hn::Add(sum, hn::Add(low, high));
    const IntVec both =
        hn::Or(hn::And(low, hn::Set(kInts, 0xFF)), hn::ShiftLeft<8>(high));
    hn::StoreU(hn::DemoteTo(shorts, both), shorts,
               reinterpret_cast<int16_t*>(out.values.data()) + i * kLanes);
  }
  out.scale =
      peak * (IsRotated(weights) ? 1 / kReach / kGroupInputs : 1 / kReach);
  out.correction = hn::GetLane(hn::Mul(
      hn::SumOfLanes(kInts, sum), hn::Set(kInts, -QuantizedLimit(weights))));
}

inline void QuantizeActivations(const float* x, int64_t n, DType weights,
                                ActivationGroup* out, int64_t out_stride) {
  for (; n >= kGroupInputs;
       n -= kGroupInputs, x += kGroupInputs, out += out_stride) {
    QuantizeGroup(x, weights, *out);
  }
  if (n == 0) return;
  GroupOfFloats padded = {};
  std::copy_n(x, n, padded.data());
  QuantizeGroup(padded.data(), weights, *out);
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZE_INL_H_
