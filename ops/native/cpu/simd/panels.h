#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_PANELS_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_PANELS_H_

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ops/layouts.h"

// The order of elements in the CPU's packed weights.
//
// A panel is [depth][kPanelWidth]: each line holds one input's weight for 32
// outputs. Vector lanes are then outputs, so no sum crosses lanes, and each
// output is one chain of multiply-adds however many rows are computed at once.

namespace lockstep::ops::cpu {

inline constexpr int64_t kHalfPanel = kPanelWidth / 2;

// Where in a line `output` stands. bf16 interleaves the two halves, so that a
// shift widens one and a mask the other.
template <typename T>
constexpr int64_t PlaceInLine(int64_t output) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return output % kHalfPanel * 2 + output / kHalfPanel;
  }
  return output;
}

// The address of weights[output][input] in a packed matrix.
template <typename T, typename Byte>
auto* PackedWeight(const BasicView<Byte>& packed, int64_t output,
                   int64_t input) {
  return packed.template data<T>(output / kPanelWidth, input,
                                 PlaceInLine<T>(output % kPanelWidth));
}

// Activations are multiplied in tiles of [depth / 32][rows][32], which a kernel
// reads front to back at fixed offsets.
constexpr int64_t TileOffset(int64_t rows, int64_t row, int64_t column) {
  return (column / kPanelWidth * rows + row) * kPanelWidth +
         column % kPanelWidth;
}

// Copies `count` values, but no more than a line. A copy of a constant size
// compiles to a few vector moves.
template <typename T>
void CopyLine(const T* from, int64_t count, T* to) {
  if (count >= kPanelWidth) {
    std::memcpy(to, from, kPanelWidth * sizeof(T));
  } else {
    std::memcpy(to, from, count * sizeof(T));
  }
}

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_PANELS_H_
