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

#include "ops/native/cpu/simd/dot_products-inl.h"
#include "ops/native/cpu/simd/quantized_blocks.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// Few rows wait for memory, which is faster in several streams than in one.
inline constexpr int64_t kBlockStreams = kIsa == "avx2" ? 3 : 2;
inline constexpr int64_t kBlockPrefetchBytes = 1536;

// Some vectors of a block's outputs. Rows pass by them, and add to f32 sums
// that stay in the L1 cache. So one loop serves any number of rows, and each
// output is the same chain of multiply-adds, one for each group.
//
// With kHeld the weights are unpacked into registers once, for all rows.
//
// Every loop must unroll, or the arrays leave the registers.
template <DType kType, bool kDot, int kVectors, bool kHeld>
class BlockOutputs {
 public:
  HWY_INLINE BlockOutputs(const std::byte* block, int64_t first)
      : words_(reinterpret_cast<const int32_t*>(block + kScaleBytes) + first),
        first_(first) {
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) {
      scales_[i] =
          LoadHalves(reinterpret_cast<const F16*>(block) + first + i * kLanes);
    }
#pragma GCC unroll 16
    for (int i = 0; kHeld && i < kVectors * kQuadsPerGroup; ++i) {
      held_[i] = LoadQuads(i / kVectors, i % kVectors);
    }
  }

  template <int kRows>
  HWY_INLINE void AddRows(const ActivationGroup* rows, float* sums) const {
    IntVec dots[kRows * kVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      dots[i] = Products::Start(hn::Set(kInts, rows[i / kVectors].correction));
    }
#pragma GCC unroll 8
    for (int quad = 0; quad < kQuadsPerGroup; ++quad) {
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kVectors; ++i) {
        int32_t inputs = 0;
        std::memcpy(&inputs, &rows[i / kVectors].values[quad * sizeof(inputs)],
                    sizeof(inputs));
        dots[i] = Products::Add(kHeld ? held_[quad * kVectors + i % kVectors]
                                      : LoadQuads(quad, i % kVectors),
                                hn::Set(kInts, inputs), dots[i]);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const IntVec correction = hn::Set(kInts, rows[row].correction);
      const Vec scale = Splat(rows[row].scale);
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i) {
        const IntVec dot =
            Products::Finish(dots[row * kVectors + i], correction);
        const Vec term = hn::Mul(hn::ConvertTo(kFloats, dot), scales_[i]);
        float* const sum = sums + row * kPanelWidth + first_ + i * kLanes;
        hn::Store(hn::MulAdd(scale, term, hn::Load(kFloats, sum)), kFloats,
                  sum);
      }
    }
  }

 private:
  using Products = QuadProducts<kType, kDot>;

  HWY_INLINE IntVec LoadQuads(int quad, int vector) const {
    const int32_t* const words = words_ + vector * kLanes;
    if constexpr (kType == DType::kInt8) {
      return Products::Prepare(hn::LoadU(kInts, words + quad * kPanelWidth));
    }
    const IntVec both = hn::LoadU(kInts, words + quad / 2 * kPanelWidth);
    return Products::Prepare(
        hn::And(quad % 2 == 0 ? both : hn::ShiftRight<4>(both),
                hn::Set(kInts, 0x0F0F0F0F)));
  }

  IntVec held_[kVectors * kQuadsPerGroup];  // NOLINT(*-avoid-c-arrays)
  Vec scales_[kVectors];                    // NOLINT(*-avoid-c-arrays)
  const int32_t* const words_;
  const int64_t first_;
};

template <DType kType, bool kDot>
HWY_INLINE void AddBlock(const std::byte* block, const ActivationGroup* a,
                         int rows, float* sums) {
  constexpr int64_t kBlockBytes = QuantizedBlockBytes(kType);
#pragma GCC unroll 32
  for (int64_t byte = 0; byte < kBlockBytes; byte += 64) {
    __builtin_prefetch(block + kBlockPrefetchBytes + byte);
  }
  if (rows == 1) {
    const BlockOutputs<kType, kDot, kPanelWidth / kLanes, false> all(block, 0);
    all.template AddRows<1>(a, sums);
    return;
  }
  // Their weights take half of the registers.
  constexpr int kVectors = kIsa == "avx2" ? 1 : 2;
  // Enough chains to hide the latency of a dot product.
  constexpr int kRowsAtOnce = 4;
  for (int64_t first = 0; first < kPanelWidth; first += kVectors * kLanes) {
    const BlockOutputs<kType, kDot, kVectors, true> outputs(block, first);
    int row = 0;
    for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce) {
      outputs.template AddRows<kRowsAtOnce>(a + row, sums + row * kPanelWidth);
    }
    for (; row < rows; ++row) {
      outputs.template AddRows<1>(a + row, sums + row * kPanelWidth);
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
  const auto streams =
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
