// The matrix product of Gemm and ExpertGemm.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_INL_H_
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "ops/native/cpu/simd/bf16_pairs-inl.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

inline constexpr int kStripsPerLine = kHalfPanel / kLanes;
// How many strips of sums stay in registers: 24 of 32, or 12 of 16.
inline constexpr int kSumStrips = kIsa == "avx512" || kIsa == "neon" ? 12 : 6;
inline constexpr int kTileRows = kIsa == "avx512" ? 12 : 6;
inline constexpr int kMaxPanels = 8;

// Few rows leave registers free for several panels. That hides the latency of
// the multiply-adds, and memory is faster in several streams than in one.
constexpr int PanelsAtOnce(int rows) {
  return std::clamp(kSumStrips / (rows * kStripsPerLine), 1, kMaxPanels);
}

// The values of __builtin_prefetch's locality.
inline constexpr int kIntoL1 = 3;
inline constexpr int kIntoL2 = 2;
// A step of AVX2's tile is so short that these prefetches cost more than they
// save.
inline constexpr bool kPrefetchesFromL2 = kIsa != "avx2";

template <typename T, int kLevel>
HWY_INLINE void PrefetchLine(const void* line, int64_t bytes) {
  __builtin_prefetch(line, /*rw=*/0, kLevel);
  // An f32 line is two cache lines.
  if constexpr (sizeof(T) == 4) {
    __builtin_prefetch(static_cast<const char*>(line) + bytes / 2, 0, kLevel);
  }
}

// A short tile waits for memory, and fetches straight into L1. A tall one reads
// both its operands from L2, and fetches from memory only into L2.
template <typename T, bool kTall>
HWY_INLINE void PrefetchWeights(const T* line, const char* ahead,
                                int64_t step) {
  PrefetchLine<T, kTall ? kIntoL2 : kIntoL1>(ahead, step);
  if constexpr (kTall && kPrefetchesFromL2) {
    PrefetchLine<T, kIntoL1>(line + 8 * kPanelWidth, kPanelWidth * sizeof(T));
  }
}

HWY_INLINE Strip MulAddStripOf(auto /*type*/, Vec factor, Strip strip,
                               Strip sum) {
  return MulAddStrip(factor, strip, sum);
}

// Computes kStrips strips of each of kPanels panels, from output `first` on.
// Every loop but those over the depth must unroll, or the sums leave the
// registers.
template <typename T, int kRows, int kPanels, int kStrips>
HWY_INLINE void MultiplyStrips(const TileProduct& product, int64_t first) {
  constexpr int kColumns = kPanels * kStrips;
  constexpr bool kTall = kRows > kTileRows / 2;
  Strip sums[kRows * kColumns];  // NOLINT(*-avoid-c-arrays)
  const auto c_line = [&product](int i) {
    return product.c + i / kColumns * product.c_row_stride +
           i % kColumns / kStrips * product.c_panel_stride;
  };
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kColumns; ++i) {
    sums[i] = product.accumulate
                  ? LoadStrip(c_line(i), first + i % kStrips * kLanes)
                  : Strip{hn::Zero(kFloats), hn::Zero(kFloats)};
    // Otherwise the stores at the end would all miss at once.
    if (kTall && !product.accumulate) {
      PrefetchLine<float, kIntoL2>(c_line(i), kPanelWidth * sizeof(float));
    }
  }

  const int64_t panel_stride = product.b_panel_stride;
  const int64_t step = product.prefetch_step;
  const T* line = static_cast<const T*>(product.b);
  const char* ahead =
      static_cast<const char*>(product.b) + product.prefetch_offset;
  const float* block = product.a;
  for (int64_t left = product.depth; left > 0;
       left -= kPanelWidth, block += product.a_block_stride) {
    const float* const end = block + std::min(left, kPanelWidth);
    for (const float* a = block; a != end;
         ++a, line += kPanelWidth, ahead += step) {
      if constexpr (kTall && kPrefetchesFromL2) {
        // Over a block's 32 steps, this covers the next block.
        __builtin_prefetch(block + product.a_block_stride +
                           (a - block) * kRows);
      }
#pragma GCC unroll 16
      for (int column = 0; column < kColumns; ++column) {
        const int64_t panel = column / kStrips * panel_stride;
        if (column % kStrips == 0) {
          PrefetchWeights<T, kTall>(line + panel, ahead + panel * sizeof(T),
                                    step);
        }
        const Strip weights =
            LoadStrip(line + panel, first + column % kStrips * kLanes);
#pragma GCC unroll 16
        for (int row = 0; row < kRows; ++row) {
          Strip& sum = sums[row * kColumns + column];
          sum = MulAddStripOf(T(), Splat(a[row * kPanelWidth]), weights, sum);
        }
      }
    }
  }

#pragma GCC unroll 16
  for (int i = 0; i < kRows * kColumns; ++i) {
    StoreStrip(sums[i], first + i % kStrips * kLanes, c_line(i));
  }
}

template <typename T, int kRows, int kPanels>
void MultiplyPanels(const TileProduct& product) {
  constexpr int kStrips = std::min<int>(
      kStripsPerLine, std::bit_floor<unsigned>(kSumStrips / (kRows * kPanels)));
  for (int64_t first = 0; first < kHalfPanel; first += kStrips * kLanes) {
    MultiplyStrips<T, kRows, kPanels, kStrips>(product, first);
  }
}

// Entry (rows - 1) * kMaxPanels + panels - 1 is the kernel for that shape.
template <typename T, int... kIndex>
constexpr auto PanelKernels(std::integer_sequence<int, kIndex...> /*unused*/) {
  return std::array{
      &MultiplyPanels<T, kIndex / kMaxPanels + 1,
                      std::min(kIndex % kMaxPanels + 1,
                               PanelsAtOnce(kIndex / kMaxPanels + 1))>...};
}

template <typename T>
HWY_INLINE void Multiply(const TileProduct& product) {
  static constexpr auto kKernels = PanelKernels<T>(
      std::make_integer_sequence<int, kTileRows * kMaxPanels>());
  const auto* const kernels = &kKernels[(product.rows - 1) * kMaxPanels];
  if (product.panels == 1) {
    kernels[0](product);
    return;
  }
  // Each stream runs on through neighbouring panels, as its prefetches do.
  const int64_t run =
      DivideRoundingUp(product.panels, PanelsAtOnce(product.rows));
  TileProduct part = product;
  part.b_panel_stride *= run;
  part.c_panel_stride *= run;
  for (int64_t step = 0; step < run; ++step) {
    part.b = static_cast<const T*>(product.b) + step * product.b_panel_stride;
    part.c = product.c + step * product.c_panel_stride;
    kernels[DivideRoundingUp(product.panels - step, run) - 1](part);
  }
}

inline void MultiplyAnyType(DType b_dtype, const TileProduct& product) {
  VisitFloatType(b_dtype, [&]<typename T>(T) { Multiply<T>(product); });
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_INL_H_
