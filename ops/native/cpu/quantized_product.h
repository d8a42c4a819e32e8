#ifndef LOCKSTEP_OPS_NATIVE_CPU_QUANTIZED_PRODUCT_H_
#define LOCKSTEP_OPS_NATIVE_CPU_QUANTIZED_PRODUCT_H_

#include <algorithm>

#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/quantized_blocks.h"

namespace lockstep::ops::cpu {

// As BlockedProduct, for quantized weights. Activations are quantized as they
// are packed, to [groups][rows].
class QuantizedProduct {
 public:
  static int64_t PackedBytes(int64_t rows, int64_t depth) {
    return rows * DivideRoundingUp(depth, kGroupInputs) *
           int64_t{sizeof(ActivationGroup)};
  }

  QuantizedProduct(int64_t depth, const ConstView& b, const View& out,
                   std::byte* packed_a)
      : depth_(depth),
        b_(b),
        out_(out),
        packed_a_(reinterpret_cast<ActivationGroup*>(packed_a)) {}

  int64_t tiles() const { return DivideRoundingUp(rows(), kRowsPerTile); }

  void PackTile(int64_t tile, const auto& activations) const {
    const auto [begin, end] = RowsOf({tile, tile + 1});
    for (int64_t row = begin; row < end; ++row) {
      kernels_.quantize_activations(activations(row), depth_, b_.dtype(),
                                    packed_a_ + row, rows());
    }
  }

  void MultiplyBlock(Range tiles, Range panels) const {
    const Range rows = RowsOf(tiles);
    const Range outputs =
        Intersect(panels.Scaled(kPanelWidth), {0, out_.size(1)});
    kernels_.multiply_quantized(
        b_.dtype(), {.rows = static_cast<int>(rows.size()),
                     .outputs = outputs.size(),
                     .groups = b_.size(1),
                     .a = packed_a_ + rows.begin,
                     .a_group_stride = out_.size(0),
                     .b = b_.data<std::byte>(panels.begin),
                     .c = out_.data<float>(rows.begin, outputs.begin),
                     .c_row_stride = out_.stride(0)});
  }

 private:
  // Their packed groups fill whole cache lines, so threads seldom share one.
  static constexpr int64_t kRowsPerTile = 8;
  static_assert(kMaxQuantizedRows % kRowsPerTile == 0);

  int64_t rows() const { return out_.size(0); }
  Range RowsOf(Range tiles) const {
    return Intersect(tiles.Scaled(kRowsPerTile), {0, rows()});
  }

  const KernelTable& kernels_ = Kernels();
  const int64_t depth_;
  const ConstView& b_;
  const View& out_;
  ActivationGroup* const packed_a_;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_QUANTIZED_PRODUCT_H_
