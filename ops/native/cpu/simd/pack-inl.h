// Transposes rows of weights into a panel.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_PACK_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PACK_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PACK_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_PACK_INL_H_
#endif

#include <array>

#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// The word at `from` in each of kLanes rows that lie `row_bytes` apart.
HWY_INLINE auto GatherWords(const char* from, int64_t row_bytes) {
  const auto offsets =
      hn::Mul(hn::Iota(kInts, 0), hn::Set(kInts, static_cast<int>(row_bytes)));
  return hn::GatherOffset(kWords, reinterpret_cast<const uint32_t*>(from),
                          offsets);
}

inline void Pack32Bit(const char* rows, int64_t row_bytes, int64_t depth,
                      uint32_t* panel) {
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t row = 0; row < kPanelWidth; row += kLanes) {
      hn::StoreU(GatherWords(rows + row * row_bytes + k * 4, row_bytes), kWords,
                 panel + k * kPanelWidth + row);
    }
  }
}

// Word i of a line pairs row i * `spacing` with the row `partner` after it. A
// word of a row holds two inputs, so each pair of gathers fills two lines.
inline void Pack16Bit(const char* rows, int64_t row_bytes, int64_t depth,
                      int64_t spacing, int64_t partner, uint32_t* panel) {
  const auto low_half = hn::Set(kWords, 0xFFFF);
  for (int64_t k = 0; k < depth; k += 2) {
    for (int64_t word = 0; word < kHalfPanel; word += kLanes) {
      const char* const from = rows + word * spacing * row_bytes + k * 2;
      const auto first = GatherWords(from, spacing * row_bytes);
      const auto second =
          GatherWords(from + partner * row_bytes, spacing * row_bytes);
      uint32_t* const to = panel + k * kHalfPanel + word;
      hn::StoreU(hn::Or(hn::And(first, low_half), hn::ShiftLeft<16>(second)),
                 kWords, to);
      hn::StoreU(
          hn::Or(hn::ShiftRight<16>(first), hn::AndNot(low_half, second)),
          kWords, to + kHalfPanel);
    }
  }
}

inline void PackPanel(DType dtype, const void* rows, int64_t row_stride,
                      int64_t depth, void* panel) {
  const auto* const from = static_cast<const char*>(rows);
  const int64_t row_bytes = row_stride * SizeOf(dtype);
  auto* const to = static_cast<uint32_t*>(panel);
  if (dtype == DType::kF32) {
    Pack32Bit(from, row_bytes, depth, to);
  } else if (dtype == DType::kBf16) {
    Pack16Bit(from, row_bytes, depth, 1, kHalfPanel, to);
  } else {
    Pack16Bit(from, row_bytes, depth, 2, 1, to);
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_PACK_INL_H_
