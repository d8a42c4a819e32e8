#ifndef LOCKSTEP_OPS_NATIVE_CPU_BLOCKED_PRODUCT_H_
#define LOCKSTEP_OPS_NATIVE_CPU_BLOCKED_PRODUCT_H_

#include <algorithm>
#include <array>

#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/panels.h"

namespace lockstep::ops::cpu {

// A block of activations, kBlockRows by kBlockDepth, stays in the L2 cache
// while the weights stream past it.
inline constexpr int64_t kBlockRows = kMaxQuantizedRows;
inline constexpr int64_t kBlockDepth = 1024;
// How far ahead a kernel that streams its weights once prefetches them.
inline constexpr int64_t kPrefetchBytes = 1024;
// Enough to amortize a task's start, yet few enough to balance the threads.
inline constexpr int64_t kPanelsPerTask = 16;
// With one tile of rows, a task's start also waits for its streams to fill, and
// a thread that ends early leaves its bandwidth to the others.
inline constexpr int64_t kStreamedPanelsPerTask = 512;

// One product, in parts that threads can take. A part is a block of rows times
// a range of panels over the whole depth. Between blocks of depth a sum rests
// in `out` as an f32, so the cuts change no bit.
//
// With kMayRound, bf16 weights get bf16 activations where that is faster.
template <bool kMayRound>
class BlockedProduct {
 public:
  static int64_t PackedBytes(int64_t rows, int64_t depth) {
    return rows * RoundUp(depth, kPanelWidth) * SizeOf(DType::kF32);
  }

  // `packed_a` has PackedBytes().
  BlockedProduct(int64_t depth, const ConstView& b, const View& out,
                 std::byte* packed_a)
      : b_(b),
        out_(out),
        packed_a_(reinterpret_cast<float*>(packed_a)),
        tiles_(DivideRoundingUp(out.size(0), kernels_.tile_rows)),
        paired_(kMayRound && b.dtype() == DType::kBf16 && depth % 2 == 0 &&
                kernels_.pairs.multiply != nullptr) {}

  int64_t tiles() const { return tiles_; }

  // `activations(row)` gives the address of a row's inputs.
  void PackTile(int64_t tile, const auto& activations) const {
    const Range rows = RowsOf(tile);
    for (int64_t row = 0; row < rows.size(); ++row) {
      const float* const from = activations(rows.begin + row);
      if (paired_) {
        kernels_.pairs.pack(from, b_.size(1),
                            Packed(rows) + TileOffset(rows.size(), row, 0),
                            rows.size() * kPanelWidth);
        continue;
      }
      for (int64_t k = 0; k < depth(); k += kPanelWidth) {
        CopyLine(from + k, depth() - k,
                 Packed(rows) + TileOffset(rows.size(), row, k));
      }
    }
  }

  // The `tiles` must be packed.
  void MultiplyBlock(Range tiles, Range panels) const {
    if (tiles_ == 1) {
      // Each weight is read once, so memory sets the pace.
      Multiply(RowsOf(0), panels, {0, depth()}, kPrefetchBytes, line_bytes());
      return;
    }
    const int64_t lines = DivideRoundingUp(depth(), kPanelWidth);
    const int64_t blocks = DivideRoundingUp(depth(), kBlockDepth);
    for (int64_t block = 0; block < blocks; ++block) {
      Range ks = EvenPart(lines, blocks, block).Scaled(kPanelWidth);
      ks.end = std::min(ks.end, depth());
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        MultiplyTiles(tiles, panel, ks);
      }
    }
  }

 private:
  // With pairs, two lines of weights count as one.
  int64_t lines_per_step() const { return paired_ ? 2 : 1; }
  int64_t depth() const { return b_.size(1) / lines_per_step(); }
  int64_t line_bytes() const {
    return kPanelWidth * SizeOf(b_.dtype()) * lines_per_step();
  }
  Range RowsOf(int64_t tile) const {
    return EvenPart(out_.size(0), tiles_, tile);
  }
  float* Packed(Range rows) const {
    return packed_a_ + rows.begin * RoundUp(depth(), kPanelWidth);
  }

  // Meanwhile each tile prefetches its share of the next panel.
  void MultiplyTiles(Range tiles, int64_t panel, Range ks) const {
    const int64_t step = DivideRoundingUp(line_bytes(), tiles.size());
    int64_t ahead = depth() * line_bytes();
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      Multiply(RowsOf(tile), {panel, panel + 1}, ks, ahead, step);
      ahead += step * ks.size();
    }
  }

  void Multiply(Range rows, Range panels, Range ks, int64_t prefetch_offset,
                int64_t prefetch_step) const {
    const int64_t whole_end = std::min(panels.end, out_.size(1) / kPanelWidth);
    TileProduct product = {
        .rows = static_cast<int>(rows.size()),
        .panels = whole_end - panels.begin,
        .depth = ks.size(),
        .a = Packed(rows) + ks.begin * rows.size(),
        .a_block_stride = rows.size() * kPanelWidth,
        .b = Line(panels.begin, ks.begin),
        .b_panel_stride = depth() * kPanelWidth,
        .c = out_.data<float>(rows.begin, panels.begin * kPanelWidth),
        .c_row_stride = out_.stride(0),
        .c_panel_stride = kPanelWidth,
        .accumulate = ks.begin > 0,
        .prefetch_offset = prefetch_offset,
        .prefetch_step = prefetch_step};
    RunKernel(product);
    if (whole_end < panels.end) {
      product.b = Line(whole_end, ks.begin);
      product.c = out_.data<float>(rows.begin, whole_end * kPanelWidth);
      MultiplyRaggedPanel(product);
    }
  }

  // The kernels store whole panels, which would overrun the rows of `out`.
  void MultiplyRaggedPanel(TileProduct product) const {
    const int64_t width = out_.size(1) % kPanelWidth;
    float* const out = product.c;
    std::array<float, kMaxTileRows * kPanelWidth> sums = {};
    for (int row = 0; product.accumulate && row < product.rows; ++row) {
      std::copy_n(out + row * out_.stride(0), width, &sums[row * kPanelWidth]);
    }
    product.panels = 1;
    product.c = sums.data();
    product.c_row_stride = kPanelWidth;
    RunKernel(product);
    for (int row = 0; row < product.rows; ++row) {
      std::copy_n(&sums[row * kPanelWidth], width, out + row * out_.stride(0));
    }
  }

  void RunKernel(const TileProduct& product) const {
    if (paired_) {
      kernels_.pairs.multiply(product);
    } else {
      kernels_.multiply(b_.dtype(), product);
    }
  }

  const std::byte* Line(int64_t panel, int64_t k) const {
    return b_.bytes() + (panel * depth() + k) * line_bytes();
  }

  const KernelTable& kernels_ = Kernels();
  const ConstView& b_;
  const View& out_;
  float* const packed_a_;
  const int64_t tiles_;
  const bool paired_;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_BLOCKED_PRODUCT_H_
