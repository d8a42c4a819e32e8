// GEMM for f32 weights, without tensor cores. Lanes are outputs, and each warp
// has rows of its own.

#include "ops/native/cuda/kernels/gemm_parts.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kStageInputs = kGemmInputMultiple;
constexpr int kStages = 4;

using Weights = SharedTile<float, kWarpSize, kStageInputs>;
template <int kWarpRows>
using Activations = SharedTile<float, kWarps * kWarpRows, kStageInputs>;
template <int kWarpRows>
using Grid = TileGrid<kWarps * kWarpRows, kWarpSize>;

template <int kWarpRows>
constexpr int kStageBytes = Weights::kBytes + Activations<kWarpRows>::kBytes;

template <typename Tile>
__device__ float4 ReadPiece(const std::byte* tile, int row, int piece) {
  return *reinterpret_cast<const float4*>(tile + Tile::Offset(row, piece));
}

template <int kWarpRows>
__device__ void MultiplyStage(const std::byte* stage, int first_row, int output,
                              float (&sums)[kWarpRows]) {
#pragma unroll 4
  for (int piece = 0; piece < Weights::kRowPieces; ++piece) {
    const float4 w = ReadPiece<Weights>(stage, output, piece);
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) {
      const float4 x = ReadPiece<Activations<kWarpRows>>(
          stage + Weights::kBytes, first_row + i, piece);
      sums[i] = fmaf(x.x, w.x, sums[i]);
      sums[i] = fmaf(x.y, w.y, sums[i]);
      sums[i] = fmaf(x.z, w.z, sums[i]);
      sums[i] = fmaf(x.w, w.w, sums[i]);
    }
  }
}

template <int kWarpRows>
__global__ void __launch_bounds__(kThreads, 2)
    F32GemmKernel(GemmArguments arguments) {
  if (!NarrowToExpertTile<kWarps * kWarpRows, float, float>(arguments)) return;
  const Matrix<float>& out = arguments.out;
  const int inputs = arguments.weights.columns;
  const TileOrigin tile = Grid<kWarpRows>::Origin(out);
  const int first_row = threadIdx.x / kWarpSize * kWarpRows;
  const int rows_left = out.rows - tile.row - first_row;
  const int lane = threadIdx.x % kWarpSize;
  StageRing ring(kStages, kStageBytes<kWarpRows>);

  StageCopier<Weights, Activations<kWarpRows>, kThreads, kWarpRows == 1> copier(
      arguments, tile, ring);
  const auto start_copies = [&](int input) {
    if (input < inputs) copier.StartNext();
    CommitCopies();
  };

  constexpr int kLead = (kStages - 1) * kStageInputs;
#pragma unroll 1
  for (int input = 0; input < kLead; input += kStageInputs) start_copies(input);
  float sums[kWarpRows] = {};
#pragma unroll 1
  for (int input = 0; input < inputs; input += kStageInputs) {
    AwaitCopies<kStages - 2>();
    // This stage has arrived, and the one before it is free.
    __syncthreads();
    start_copies(input + kLead);
    if (rows_left > 0) MultiplyStage(ring.stage(), first_row, lane, sums);
    ring.Advance();
  }

  if (tile.output + lane >= out.columns) return;
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    if (i < rows_left) {
      out.Row(tile.row + first_row + i)[tile.output + lane] = sums[i];
    }
  }
}

template <int kWarpRows>
cudaError_t LaunchWith(const GemmArguments& arguments, cudaStream_t stream) {
  static_assert(kStages * kStageBytes<kWarpRows> <= kMostSharedBytes);
  return Launch(F32GemmKernel<kWarpRows>,
                {Grid<kWarpRows>::Blocks(arguments), kThreads,
                 kStages * kStageBytes<kWarpRows>},
                stream, arguments);
}

}  // namespace

cudaError_t LaunchF32Gemm(const GemmArguments& arguments, cudaStream_t stream) {
  return arguments.RowsToFit() <= kWarps ? LaunchWith<1>(arguments, stream)
                                         : LaunchWith<8>(arguments, stream);
}

}  // namespace lockstep::ops::cuda
