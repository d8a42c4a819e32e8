// GEMM for many rows. Copies run several stages ahead of the fragments, and
// the fragments one step ahead of the tensor cores.

#include "ops/native/cuda/kernels/gemm_parts.cuh"

namespace lockstep::ops::cuda {
namespace {

template <typename T, int kRows, int kOutputs>
struct Plan {
  // Shared memory keeps up with an H100's tensor cores only if a warp has 64 by
  // 64 sums. That leaves no registers for a second set of them.
  static constexpr int kWarpRows = kRows / 2;
  static constexpr int kWarpOutputs = kOutputs == 64 ? 32 : 64;
  static constexpr int kWarpsAcross = kOutputs / kWarpOutputs;
  static constexpr int kThreads = 2 * kWarpsAcross * kWarpSize;

  static constexpr int kStageInputs = kRows == 64 ? 64 : 32;
  static constexpr int kStages = kOutputs == 64 ? 5 : 4;

  using Weights = SharedTile<T, kOutputs, kStageInputs>;
  using Activations = SharedTile<T, kRows, kStageInputs>;

  static constexpr int kStageBytes = Weights::kBytes + Activations::kBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static_assert(kSharedBytes <= kMostSharedBytes);
};

// A warp's operands for one step of kMmaInputs.
template <typename T, int kRows, int kOutputs>
class Fragments {
  using P = Plan<T, kRows, kOutputs>;
  using Weights = typename P::Weights;
  using Activations = typename P::Activations;

 public:
  using Sums = WarpSums<P::kWarpRows, P::kWarpOutputs>;

  // `part` is where the warp's sums start within the tile.
  __device__ void Load(const std::byte* stage, TileOrigin part, int step) {
    const unsigned lane = threadIdx.x % kWarpSize;
    const int pieces = step * kMmaInputs / Weights::kPieceColumns;
    const unsigned activations =
        Activations::Offset(part.row + lane % 16, lane / 16);
    const unsigned weights =
        Weights::Offset(part.output + lane / 16 * 8 + lane % 8, lane / 8 % 2);
#pragma unroll
    for (int i = 0; i < Sums::kDown; ++i) {
      LoadMatrices(stage + Weights::kBytes +
                       Activations::Moved(activations, i * kMmaRows, pieces),
                   a_[i]);
    }
#pragma unroll
    for (int j = 0; j < Sums::kAcross; j += 2) {
      LoadMatrices(stage + Weights::Moved(weights, j * kMmaOutputs, pieces),
                   b_[j / 2]);
    }
  }

  __device__ void AddProductTo(Sums& sums) const {
#pragma unroll
    for (int j = 0; j < Sums::kAcross; ++j) {
#pragma unroll
      for (int i = 0; i < Sums::kDown; ++i) {
        MultiplyAdd<T>(a_[i], b_[j / 2][j % 2 * 2], b_[j / 2][j % 2 * 2 + 1],
                       sums.fragments[i][j]);
      }
    }
  }

 private:
  uint32_t a_[Sums::kDown][4];
  uint32_t b_[Sums::kAcross / 2][4];
};

template <typename T, int kRows, int kOutputs>
__global__ void __launch_bounds__(Plan<T, kRows, kOutputs>::kThreads, 1)
    TallGemmKernel(GemmArguments arguments) {
  using P = Plan<T, kRows, kOutputs>;
  constexpr int kSteps = P::kStageInputs / kMmaInputs;
  if constexpr (kRows <= kMostExpertTileRows) {
    if (!NarrowToExpertTile<kRows, T, T>(arguments)) return;
  }
  const Matrix<float>& out = arguments.out;
  const int inputs = arguments.weights.columns;
  const TileOrigin tile = TileGrid<kRows, kOutputs>::Origin(out);
  const int warp = threadIdx.x / kWarpSize;
  const TileOrigin part = {warp / P::kWarpsAcross * P::kWarpRows,
                           warp % P::kWarpsAcross * P::kWarpOutputs};
  StageRing ring(P::kStages, P::kStageBytes);

  // Past the last input it reads nothing, so the loops need no branch.
  StageCopier<typename P::Weights, typename P::Activations, P::kThreads> copier(
      arguments, tile, ring);
#pragma unroll 1
  for (int i = 0; i < P::kStages; ++i) {
    copier.StartNext();
    CommitCopies();
  }

  Fragments<T, kRows, kOutputs> fragments[2];
  typename Fragments<T, kRows, kOutputs>::Sums sums;
  AwaitCopies<P::kStages - 1>();
  __syncthreads();
  fragments[0].Load(ring.stage(), part, 0);
#pragma unroll 1
  for (int input = 0; input < inputs; input += P::kStageInputs) {
#pragma unroll
    for (int step = 1; step < kSteps; ++step) {
      fragments[step % 2].Load(ring.stage(), part, step);
      fragments[(step - 1) % 2].AddProductTo(sums);
    }
    // The next stage has arrived, and the rest of this one is in registers.
    AwaitCopies<P::kStages - 2>();
    __syncthreads();
    ring.Advance();
    fragments[0].Load(ring.stage(), part, 0);
    copier.StartNext();
    CommitCopies();
    fragments[1].AddProductTo(sums);
  }
  AwaitCopies<0>();
  sums.Store(out, {tile.row + part.row, tile.output + part.output});
}

}  // namespace

template <int kRows, int kOutputs>
cudaError_t LaunchTallGemm(const GemmArguments& arguments,
                           cudaStream_t stream) {
  using P = Plan<__half, kRows, kOutputs>;
  return Launch(arguments.dtype == DType::kF16
                    ? TallGemmKernel<__half, kRows, kOutputs>
                    : TallGemmKernel<__nv_bfloat16, kRows, kOutputs>,
                {TileGrid<kRows, kOutputs>::Blocks(arguments), P::kThreads,
                 P::kSharedBytes},
                stream, arguments);
}

template cudaError_t LaunchTallGemm<64, 64>(const GemmArguments&, cudaStream_t);
template cudaError_t LaunchTallGemm<64, 128>(const GemmArguments&,
                                             cudaStream_t);
template cudaError_t LaunchTallGemm<128, 128>(const GemmArguments&,
                                              cudaStream_t);
template cudaError_t LaunchTallGemm<128, 256>(const GemmArguments&,
                                              cudaStream_t);

}  // namespace lockstep::ops::cuda
