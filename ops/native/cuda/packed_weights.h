#ifndef LOCKSTEP_OPS_NATIVE_CUDA_PACKED_WEIGHTS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_PACKED_WEIGHTS_H_

#include <cstdint>
#include <string_view>

#include "core/status_macros.h"
#include "ops/layouts.h"
#include "ops/native/cuda/kernels/block_shape.h"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

static_assert(kBlockOutputs == kPanelWidth && kBlockInputs == kGroupInputs);

// The outputs and inputs of a view with the PackedGeometry, padding included.
// If it is quantized, the stride is an output's part of its panel's bytes, so
// only the rows that start a panel have an address.
template <typename T, typename View>
Matrix<T> WeightsOf(const View& view) {
  if (!IsQuantized(view.dtype())) {
    return {view.bytes(), view.size(2),
            static_cast<int>(view.size(0) * view.size(1)),
            static_cast<int>(view.size(2))};
  }
  return {view.bytes(), view.size(1) * view.size(2) / kPanelWidth,
          static_cast<int>(view.size(0) * kPanelWidth),
          static_cast<int>(view.size(1) * kGroupInputs)};
}

// Kernels move blocks in words and in pieces of up to 16 bytes.
inline absl::Status CheckBlockAlignment(std::string_view name,
                                        const ConstView& blocks) {
  constexpr int kAlignment = 16;
  if (reinterpret_cast<uintptr_t>(blocks.bytes()) % kAlignment == 0) {
    return absl::OkStatus();
  }
  return Invalid("%s must be aligned to %d bytes", name, kAlignment);
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_PACKED_WEIGHTS_H_
