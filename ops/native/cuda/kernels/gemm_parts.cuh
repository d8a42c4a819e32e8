#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PARTS_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PARTS_CUH_

#include <cstddef>
#include <cstdint>

#include "ops/native/cuda/kernels/gemm.h"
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

// What sm_86 and sm_89 allow a block.
inline constexpr int kMostSharedBytes = 99 << 10;

struct TileOrigin {
  int row;
  int output;
};

// A block for each tile of `out`.
template <int kRows, int kOutputs>
struct TileGrid {
  static dim3 Blocks(const Matrix<float>& out) {
    return dim3(PartsToCover(out.rows, kRows) *
                PartsToCover(out.columns, kOutputs));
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

// One of kThreads threads that together copy tiles from a band of rows.
template <typename Tile, int kThreads>
class TileCopier {
 public:
  __device__ TileCopier(const Matrix<const void>& matrix, int first_row,
                        unsigned thread)
      : row_(thread / Tile::kRowPieces),
        piece_(thread % Tile::kRowPieces),
        rows_left_(min(Tile::kRows, matrix.rows - first_row) - row_),
        columns_left_(matrix.columns - piece_ * Tile::kPieceColumns),
        stride_(matrix.stride),
        from_(matrix.As<const Element>().Row(first_row + row_) +
              piece_ * Tile::kPieceColumns) {}

  // Starts the copies of the tile at `column`. Columns that the matrix lacks
  // become zeros. Rows that it lacks are left alone: no stored sum uses them.
  __device__ void Start(int column, std::byte* tile) const {
#pragma unroll
    for (int rows = 0; rows < Tile::kRows; rows += kRowsAtOnce) {
      const unsigned offset =
          Tile::Moved(Tile::Offset(row_ + rows % 8, piece_), rows / 8 * 8, 0);
      if (rows < rows_left_) {
        CopyAsync(tile + offset, from_ + rows * stride_ + column,
                  column < columns_left_);
      }
    }
  }

 private:
  using Element = typename Tile::Element;
  static_assert(kThreads % Tile::kRowPieces == 0);
  static constexpr int kRowsAtOnce = kThreads / Tile::kRowPieces;

  const int row_;
  const int piece_;
  const int rows_left_;
  const int columns_left_;
  const int64_t stride_;
  const Element* const from_;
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
