#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZED_BLOCKS_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZED_BLOCKS_H_

#include <array>
#include <cstdint>

#include "ops/native/cpu/simd/panels.h"
#include "ops/quantization.h"

// The order of elements in the CPU's quantized weights and activations.
//
// A block starts with the f16 scales of its 32 outputs. Lines of 32 words
// follow, a word for each output. A word holds a quad: the four weights that
// one lane of a dot-product instruction takes. As int4 it holds two quads, one
// in the low nibbles and the next in the high. Each weight has QuantizedLimit()
// added, since x86 multiplies unsigned bytes by signed ones.

namespace lockstep::ops::cpu {

inline constexpr int kQuadsPerGroup = kGroupInputs / 4;
inline constexpr int64_t kScaleBytes = kPanelWidth * sizeof(F16);

// A group's two halves are interleaved, so that inputs which become neighbours
// start in the same lane of two vectors.
static_assert(kGroupInputs == kPanelWidth);
constexpr int64_t PlaceInGroup(int64_t input) {
  return PlaceInLine<Bf16>(input);
}

// Where a weight's integer stands among the words of its block.
struct PlaceInBlock {
  constexpr PlaceInBlock(DType dtype, int64_t output, int64_t input) {
    const int64_t quad = PlaceInGroup(input) / 4;
    const int64_t quads_per_word = 8 / QuantizedBits(dtype);
    word = quad / quads_per_word * kPanelWidth + output;
    shift = static_cast<int>(PlaceInGroup(input) % 4 * 8 +
                             quad % quads_per_word * 4);
  }

  int64_t word;
  int shift;
};

// One large activation would coarsen the scale of its whole group. So for int8,
// where that would be most of the error, groups of weights and of activations
// both go through a Hadamard transform, which spreads each value evenly. Their
// product is then kGroupInputs times what it was.
constexpr bool IsRotated(DType dtype) { return dtype == DType::kInt8; }

using GroupOfFloats = std::array<float, kGroupInputs>;

// The transform is this stage for a `width` of 2, 4 and so on up to the group.
// It pairs values that mirror each other, which one shuffle does. Doing a stage
// twice doubles each value.
constexpr void RotateStage(int width, GroupOfFloats& group) {
  for (int i = 0; i < kGroupInputs; ++i) {
    const int mirror = i ^ (width - 1);
    if (mirror < i) continue;
    const float sum = group[i] + group[mirror];
    group[mirror] = group[i] - group[mirror];
    group[i] = sum;
  }
}

// A group of one output's weights in a packed matrix of any type. Those past
// its last input are about 0.
inline GroupOfFloats WeightsAt(const ConstView& packed, int64_t output,
                               int64_t group) {
  const DType dtype = packed.dtype();
  GroupOfFloats weights = {};
  if (!IsQuantized(dtype)) {
    const int64_t first = group * kGroupInputs;
    VisitFloatType(dtype, [&]<typename T>(T) {
      for (int i = 0; i < kGroupInputs && first + i < packed.size(1); ++i) {
        weights[i] = ToFloat(*PackedWeight<T>(packed, output, first + i));
      }
    });
    return weights;
  }
  const auto* const block = packed.data<std::byte>(output / kPanelWidth, group);
  const auto* const words =
      reinterpret_cast<const uint32_t*>(block + kScaleBytes);
  const float scale =
      ToFloat(reinterpret_cast<const F16*>(block)[output % kPanelWidth]) /
      (IsRotated(dtype) ? kGroupInputs : 1);
  const uint32_t limit = QuantizedLimit(dtype);
  for (int i = 0; i < kGroupInputs; ++i) {
    const PlaceInBlock place(dtype, output % kPanelWidth, i);
    const uint32_t stored =
        (words[place.word] >> place.shift) & (2 * limit - 1);
    weights[i] =
        (static_cast<float>(stored) - static_cast<float>(limit)) * scale;
  }
  for (int width = kGroupInputs; IsRotated(dtype) && width > 1; width /= 2) {
    RotateStage(width, weights);
  }
  return weights;
}

// One group of one row of activations.
//
// Without a dot-product instruction, x86 adds two neighbouring products in 16
// bits, and saturates. So the scale keeps the sum of two neighbours within 128
// too. Sums are then exact, and the same with that instruction or without.
struct ActivationGroup {
  std::array<int8_t, kGroupInputs> values;
  float scale;
  int32_t correction;  // Takes out what the weights' added limit contributes.
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_QUANTIZED_BLOCKS_H_
