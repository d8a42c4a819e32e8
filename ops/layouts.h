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

// What PackWeights makes of a matrix of [outputs, inputs]. The first dimension
// counts panels, so a slice of it holds a range of outputs. On a GPU it is the
// row-major matrix itself, padded with zeros.
inline Geometry PackedGeometry(DType dtype, int64_t outputs, int64_t inputs,
                               DeviceType device) {
  const int64_t panels = DivideRoundingUp(outputs, kPanelWidth);
  if (device == DeviceType::kCuda) {
    return {dtype,
            {panels, kPanelWidth, RoundUp(inputs, kCudaInputMultiple)},
            device};
  }
  return {dtype, {panels, inputs, kPanelWidth}, device};
}

// The KV cache is allocated, shared and evicted in pages of this many tokens.
inline constexpr int64_t kPageTokens = 32;

// One layer's keys and values. The first dimension counts pages.
inline Geometry KvCacheGeometry(DType dtype, int64_t pages, int64_t kv_heads,
                                int64_t head_dim, DeviceType device) {
  return {dtype,
          {pages, kv_heads, 2, kPageTokens * RoundUp(head_dim, kPanelWidth)},
          device};
}

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_LAYOUTS_H_
