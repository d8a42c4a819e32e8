#ifndef LOCKSTEP_OPS_NATIVE_CPU_QUANTIZED_BLOCKS_H_
#define LOCKSTEP_OPS_NATIVE_CPU_QUANTIZED_BLOCKS_H_

#include <array>
#include <cstdint>

#include "ops/native/cpu/panels.h"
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

// The value of weights[output][input] in a packed matrix of any type.
inline float WeightAt(const ConstView& packed, int64_t output, int64_t input) {
  const DType dtype = packed.dtype();
  if (!IsQuantized(dtype)) {
    return VisitFloatType(dtype, [&]<typename T>(T) {
      return ToFloat(*PackedWeight<T>(packed, output, input));
    });
  }
  const auto* const block =
      packed.data<std::byte>(output / kPanelWidth, input / kGroupInputs);
  const PlaceInBlock place(dtype, output % kPanelWidth, input % kGroupInputs);
  const uint32_t word =
      reinterpret_cast<const uint32_t*>(block + kScaleBytes)[place.word];
  const int limit = QuantizedLimit(dtype);
  const auto stored = static_cast<int>((word >> place.shift) % (2 * limit));
  return static_cast<float>(stored - limit) *
         ToFloat(reinterpret_cast<const F16*>(block)[output % kPanelWidth]);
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

#endif  // LOCKSTEP_OPS_NATIVE_CPU_QUANTIZED_BLOCKS_H_
