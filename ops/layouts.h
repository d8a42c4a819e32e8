#ifndef LOCKSTEP_OPS_LAYOUTS_H_
#define LOCKSTEP_OPS_LAYOUTS_H_

#include <cstdint>

#include "ops/partition.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// The shapes of the tensors whose element order is the device's own business.
// Callers allocate them and hand them from one operator to the next.

// Weight matrices are stored, and sharded, in panels of this many outputs.
inline constexpr int64_t kPanelWidth = 32;

// On a GPU, each row of weights is padded to a multiple of this many inputs.
inline constexpr int64_t kCudaInputMultiple = 64;

// Quantized weights share an f16 scale in groups of this many inputs of one
// output. That makes 8.5 or 4.5 bits a weight.
inline constexpr int64_t kGroupInputs = 32;

// A block holds one group of each of a panel's outputs.
constexpr int64_t QuantizedBlockBytes(DType dtype) {
  return kPanelWidth *
         (kGroupInputs * QuantizedBits(dtype) / 8 + SizeOf(DType::kF16));
}

// What PackWeights makes of a matrix of [outputs, inputs]. The first dimension
// counts panels, so a slice of it holds a range of outputs. On a GPU, floats
// are the row-major matrix itself, padded with zeros.
inline Geometry PackedGeometry(DType dtype, int64_t outputs, int64_t inputs,
                               DeviceType device) {
  const int64_t panels = DivideRoundingUp(outputs, kPanelWidth);
  if (IsQuantized(dtype)) {
    const int64_t multiple =
        device == DeviceType::kCuda ? kCudaInputMultiple : kGroupInputs;
    return {dtype,
            {panels, RoundUp(inputs, multiple) / kGroupInputs,
             QuantizedBlockBytes(dtype)},
            device};
  }
  if (device == DeviceType::kCuda) {
    return {dtype,
            {panels, kPanelWidth, RoundUp(inputs, kCudaInputMultiple)},
            device};
  }
  return {dtype, {panels, inputs, kPanelWidth}, device};
}

// The KV cache is allocated, shared and evicted in pages of this many tokens.
inline constexpr int64_t kPageTokens = 32;

// Which of a sequence's pages hold `positions`.
constexpr Range PagesWith(Range positions) {
  return {positions.begin / kPageTokens,
          DivideRoundingUp(positions.end, kPageTokens)};
}

// One layer's keys and values. The first dimension counts pages. As kInt8, each
// token's key, and its value, has a scale of its own for each head.
inline Geometry KvCacheGeometry(DType dtype, int64_t pages, int64_t kv_heads,
                                int64_t head_dim, DeviceType device) {
  const int64_t scale = dtype == DType::kInt8 ? SizeOf(DType::kF32) : 0;
  const int64_t per_token = RoundUp(head_dim, kPanelWidth) + scale;
  return {dtype, {pages, kv_heads, 2, kPageTokens * per_token}, device};
}

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_LAYOUTS_H_
