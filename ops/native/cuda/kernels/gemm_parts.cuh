#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PARTS_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PARTS_CUH_

#include <cstddef>
#include <cstdint>

#include "ops/native/cuda/kernels/gemm.h"
#include "ops/native/cuda/kernels/gemm_experts.cuh"
#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/ptx.cuh"

// What the GEMM kernels share: which block has which tile, how operands reach
// shared memory, and how sums leave the registers.
namespace lockstep::ops::cuda {

// One mma multiplies this many rows by this many outputs over this many inputs.
inline constexpr int kMmaRows = 16;
inline constexpr int kMmaOutputs = 8;
inline constexpr int kMmaInputs = 16;

// What cp.async copies, and what ldmatrix reads of a row.
inline constexpr int kPieceBytes = 16;
// The pieces that span all banks of shared memory.
inline constexpr int kLinePieces = 8;

struct TileOrigin {
  int row;
  int output;
};

// A block for each tile of `out`.
template <int kRows, int kOutputs>
struct TileGrid {
  static dim3 Blocks(const GemmArguments& arguments) {
    const Matrix<float>& out = arguments.out;
    const int across = PartsToCover(out.columns, kOutputs);
    return arguments.expert_offsets == nullptr
               ? dim3(PartsToCover(out.rows, kRows) * across)
               : dim3(across,
                      MostExpertTiles(out.rows, arguments.experts, kRows));
  }

  // Blocks walk down each column of a band of tiles. Those that run together
  // then cover a squarish patch, and find each other's operands in the L2.
  __device__ static TileOrigin Origin(const Matrix<float>& out) {
    constexpr unsigned kBandTiles = 16;
    const unsigned tiles_down = PartsToCover(out.rows, kRows);
    if (tiles_down == 1) return {0, static_cast<int>(blockIdx.x * kOutputs)};
    const unsigned band_blocks =
        kBandTiles * PartsToCover(out.columns, kOutputs);
    const unsigned top = blockIdx.x / band_blocks * kBandTiles;
    const unsigned height = min(kBandTiles, tiles_down - top);
    const unsigned place = blockIdx.x % band_blocks;
    return {static_cast<int>((top + place % height) * kRows),
            static_cast<int>(place / height * kOutputs)};
  }
};

// The layout in shared memory of kRows by kColumns values of an operand. Each
// row permutes its pieces differently, so that a read of the same `kReadPieces`
// pieces from neighbouring rows meets no bank twice.
template <typename T, int kTileRows, int kColumns, int kReadPieces = 1>
struct SharedTile {
  using Element = T;
  static constexpr int kRows = kTileRows;
  static constexpr int kPieceColumns = kPieceBytes / sizeof(T);
  static constexpr int kRowPieces = kColumns / kPieceColumns;
  static constexpr int kRowBytes = kRowPieces * kPieceBytes;
  static constexpr int kBytes = kRows * kRowBytes;
  static_assert(kRowPieces % kLinePieces == 0 || kRowPieces == kLinePieces / 2);

  // A pointer this far into the tile serves as the tile's own for the columns
  // from `column` on, if those start a line.
  __device__ static int BytesBefore(int column) { return column * sizeof(T); }

  // Rows that are a multiple of 8 apart have the same permutation.
  __device__ static unsigned Offset(unsigned row, unsigned piece) {
    const unsigned flip = kRowPieces < kLinePieces
                              ? row / 2 % kRowPieces
                              : row * kReadPieces % kLinePieces;
    return row * kRowBytes + (piece ^ flip) * kPieceBytes;
  }

  // Offset(row + rows, piece + pieces), given Offset(row, piece). `rows` is a
  // multiple of 8, and `pieces` shares no bit with `piece`. Constants then cost
  // few registers, since most of them end up in the instruction.
  __device__ static unsigned Moved(unsigned offset, int rows, int pieces) {
    return (offset ^ (pieces % kLinePieces * kPieceBytes)) +
           pieces / kLinePieces * kLinePieces * kPieceBytes + rows * kRowBytes;
  }
};

// Goes round the equal stages that fill the block's shared memory.
class StageRing {
 public:
  __device__ StageRing(int stages, int stage_bytes)
      : stage_bytes_(stage_bytes), last_(first_ + (stages - 1) * stage_bytes) {}

  __device__ std::byte* stage() const { return stage_; }
  __device__ void Advance() {
    stage_ = stage_ == last_ ? first_ : stage_ + stage_bytes_;
  }

 private:
  const int stage_bytes_;
  std::byte* const first_ = DynamicShared<std::byte>();
  std::byte* const last_;
  std::byte* stage_ = first_;
};

// One of kThreads threads that together copy a band of rows, tile by tile.
// Whatever the matrix lacks becomes zeros, but with kSkipsAbsentRows the rows
// that it lacks need no shared memory.
template <typename Tile, int kThreads, bool kSkipsAbsentRows = false>
class TileCopier {
 public:
  __device__ TileCopier(const Matrix<const void>& matrix, int first_row,
                        unsigned thread)
      : row_(thread / Tile::kRowPieces),
        piece_(thread % Tile::kRowPieces),
        rows_left_(min(Tile::kRows, matrix.rows - first_row) - row_),
        jump_(kRowsAtOnce * matrix.stride * sizeof(Element)),
        columns_left_(matrix.columns - piece_ * Tile::kPieceColumns),
        from_(reinterpret_cast<const std::byte*>(
                  matrix.As<const Element>().Row(first_row + row_)) +
              piece_ * kPieceBytes) {}

  __device__ void StartNext(std::byte* tile) {
    const int rows_to_read = columns_left_ > 0 ? rows_left_ : 0;
    const std::byte* from = from_;
#pragma unroll
    for (int rows = 0; rows < Tile::kRows; rows += kRowsAtOnce) {
      if (kSkipsAbsentRows && rows >= rows_left_) break;
      CopyAsync(tile + Tile::Moved(Tile::Offset(row_ + rows % 8, piece_),
                                   rows / 8 * 8, 0),
                from, rows < rows_to_read);
      from += jump_;
    }
    from_ += Tile::kRowBytes;
    columns_left_ -= Tile::kRowPieces * Tile::kPieceColumns;
  }

 private:
  using Element = typename Tile::Element;
  static constexpr int kRowsAtOnce = kThreads / Tile::kRowPieces;
  static_assert(kThreads % Tile::kRowPieces == 0);
  static_assert(kSkipsAbsentRows || Tile::kRows % kRowsAtOnce == 0);

  // This thread copies one piece of every kRowsAtOnce-th row.
  const int row_;
  const int piece_;
  const int rows_left_;
  const int64_t jump_;  // In bytes.
  int columns_left_;
  const std::byte* from_;
};

// Fills the stages in turn. Each holds a tile of weights, then one of
// activations.
template <typename Weights, typename Activations, int kThreads,
          bool kSkipsAbsentRows = false>
class StageCopier {
 public:
  __device__ StageCopier(const GemmArguments& arguments, TileOrigin tile,
                         const StageRing& ring)
      : weights_(arguments.weights, tile.output, threadIdx.x),
        activations_(arguments.a, tile.row, threadIdx.x),
        ring_(ring) {}

  // The caller commits the copies.
  __device__ void StartNext() {
    weights_.StartNext(ring_.stage());
    activations_.StartNext(ring_.stage() + Weights::kBytes);
    ring_.Advance();
  }

 private:
  TileCopier<Weights, kThreads> weights_;
  TileCopier<Activations, kThreads, kSkipsAbsentRows> activations_;
  StageRing ring_;
};

// The sums of a warp, as fragments of mma. Of 8 rows, it uses the upper half.
template <int kRows, int kOutputs>
struct WarpSums {
  static constexpr int kDown = PartsToCover(kRows, kMmaRows);
  static constexpr int kAcross = kOutputs / kMmaOutputs;

  __device__ void Store(const Matrix<float>& out, TileOrigin origin) const {
    const int lane = threadIdx.x % kWarpSize;
    const int row = origin.row + lane / 4;
    const int output = origin.output + lane % 4 * 2;
    const bool whole_pairs =
        reinterpret_cast<uintptr_t>(out.data) % sizeof(float2) == 0 &&
        out.stride % 2 == 0 && origin.output + kOutputs <= out.columns;
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      if (row + 8 * i >= out.rows) return;
      float* const first = out.Row(row + 8 * i) + output;
      if (whole_pairs) {
#pragma unroll
        for (int j = 0; j < kAcross; ++j) {
          *reinterpret_cast<float2*>(first + j * kMmaOutputs) = Pair(i, j);
        }
      } else {
#pragma unroll
        for (int j = 0; j < kAcross; ++j) {
          const int column = j * kMmaOutputs;
          if (column < out.columns - output) first[column] = Pair(i, j).x;
          if (column + 1 < out.columns - output)
            first[column + 1] = Pair(i, j).y;
        }
      }
    }
  }

  // This lane's two sums in the `i`th eight rows and the `j`th eight outputs.
  __device__ float2 Pair(int i, int j) const {
    return {fragments[i / 2][j][i % 2 * 2], fragments[i / 2][j][i % 2 * 2 + 1]};
  }

  float fragments[kDown][kAcross][4] = {};
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PARTS_CUH_
