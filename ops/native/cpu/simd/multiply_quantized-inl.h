// The product of quantized activations and quantized weights.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_QUANTIZED_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_QUANTIZED_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_QUANTIZED_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_QUANTIZED_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/native/cpu/quantized_blocks.h"
#include "ops/native/cpu/simd/dot_products-inl.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// Few rows wait for memory, which is faster in several streams than in one.
inline constexpr int64_t kBlockStreams = 2;
inline constexpr int64_t kBlockPrefetchBytes = 1536;

// A strip of a block, unpacked into registers. Rows pass by it, and add to f32
// sums that stay in the L1 cache. So one loop serves any number of rows, and
// each output is the same chain of multiply-adds, one for each group.
template <DType kType, bool kDot>
class BlockStrip {
 public:
  HWY_INLINE BlockStrip(const std::byte* block, int64_t first)
      : scales_(LoadStrip(reinterpret_cast<const F16*>(block), first)),
        first_(first) {
    const auto* const words =
        reinterpret_cast<const int32_t*>(block + kScaleBytes) + first;
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kQuadsPerGroup; ++i) {
      weights_[i] =
          Products::Prepare(LoadQuads(words + i % 2 * kHalfPanel, i / 2));
    }
  }

  // Every loop must unroll, or the arrays leave the registers.
  template <int kRows>
  HWY_INLINE void AddRows(const ActivationGroup* rows, float* sums) const {
    IntVec dots[2 * kRows];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kRows; ++i) {
      dots[i] = Products::Start(hn::Set(kInts, rows[i / 2].correction));
    }
#pragma GCC unroll 8
    for (int quad = 0; quad < kQuadsPerGroup; ++quad) {
#pragma GCC unroll 16
      for (int i = 0; i < 2 * kRows; ++i) {
        int32_t inputs = 0;
        std::memcpy(&inputs, &rows[i / 2].values[quad * sizeof(inputs)],
                    sizeof(inputs));
        dots[i] = Products::Add(weights_[2 * quad + i % 2],
                                hn::Set(kInts, inputs), dots[i]);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const IntVec correction = hn::Set(kInts, rows[row].correction);
      const Strip terms(Scaled(dots[2 * row], correction, scales_.low),
                        Scaled(dots[2 * row + 1], correction, scales_.high));
      float* const line = sums + row * kPanelWidth;
      StoreStrip(
          MulAddStrip(Splat(rows[row].scale), terms, LoadStrip(line, first_)),
          first_, line);
    }
  }

 private:
  using Products = QuadProducts<kType, kDot>;

  static HWY_INLINE IntVec LoadQuads(const int32_t* words, int quad) {
    if constexpr (kType == DType::kInt8) {
      return hn::LoadU(kInts, words + quad * kPanelWidth);
    }
    const IntVec both = hn::LoadU(kInts, words + quad / 2 * kPanelWidth);
    return hn::And(quad % 2 == 0 ? both : hn::ShiftRight<4>(both),
                   hn::Set(kInts, 0x0F0F0F0F));
  }

  static HWY_INLINE Vec Scaled(IntVec dot, IntVec correction, Vec scale) {
    return hn::Mul(hn::ConvertTo(kFloats, Products::Finish(dot, correction)),
                   scale);
  }

  IntVec weights_[2 * kQuadsPerGroup];  // NOLINT(*-avoid-c-arrays)
  const Strip scales_;
  const int64_t first_;
};

template <DType kType, bool kDot>
HWY_INLINE void AddBlock(const std::byte* block, const ActivationGroup* a,
                         int rows, float* sums) {
  // Enough chains to hide the latency of a dot product.
  constexpr int kRowsAtOnce = 4;
  constexpr int64_t kBlockBytes = QuantizedBlockBytes(kType);
#pragma GCC unroll 32
  for (int64_t byte = 0; byte < kBlockBytes; byte += 64) {
    __builtin_prefetch(block + kBlockPrefetchBytes + byte);
  }
  for (int64_t first = 0; first < kHalfPanel; first += kLanes) {
    const BlockStrip<kType, kDot> strip(block, first);
    int row = 0;
    for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce) {
      strip.template AddRows<kRowsAtOnce>(a + row, sums + row * kPanelWidth);
    }
    for (; row < rows; ++row) {
      strip.template AddRows<1>(a + row, sums + row * kPanelWidth);
    }
  }
}

template <DType kType, bool kDot>
void MultiplyBlocks(const QuantizedTile& tile) {
  constexpr int64_t kBlockBytes = QuantizedBlockBytes(kType);
  const int rows = tile.rows;
  const int64_t panels = DivideRoundingUp(tile.outputs, kPanelWidth);
  const int64_t panel_bytes = tile.groups * kBlockBytes;
  const int64_t panel_sums = rows * kPanelWidth;
  // Each stream runs on through neighbouring panels, as its prefetches do.
  const int64_t streams =
      std::min<int64_t>({kBlockStreams, kMaxQuantizedRows / rows, panels});
  const int64_t run = DivideRoundingUp(panels, streams);
  alignas(64) std::array<float, kMaxQuantizedRows * kPanelWidth> sums;
  for (int64_t step = 0; step < run; ++step) {
    std::fill_n(sums.data(), streams * panel_sums, 0.0F);
    for (int64_t group = 0; group < tile.groups; ++group) {
      const ActivationGroup* const a = tile.a + group * tile.a_group_stride;
      float* to = sums.data();
      for (int64_t panel = step; panel < panels;
           panel += run, to += panel_sums) {
        AddBlock<kType, kDot>(
            tile.b + panel * panel_bytes + group * kBlockBytes, a, rows, to);
      }
    }
    const float* from = sums.data();
    for (int64_t panel = step; panel < panels; panel += run) {
      const int64_t first = panel * kPanelWidth;
      for (int row = 0; row < rows; ++row, from += kPanelWidth) {
        CopyLine(from, tile.outputs - first,
                 tile.c + row * tile.c_row_stride + first);
      }
    }
  }
}

template <bool kDot>
void MultiplyQuantized(DType b_dtype, const QuantizedTile& tile) {
  if (b_dtype == DType::kInt8) {
    MultiplyBlocks<DType::kInt8, kDot>(tile);
  } else {
    MultiplyBlocks<DType::kInt4, kDot>(tile);
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_MULTIPLY_QUANTIZED_INL_H_
