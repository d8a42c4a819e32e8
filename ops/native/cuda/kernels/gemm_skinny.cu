// GEMM for few rows. The chip is filled by narrow tiles and a deep queue of
// copies rather than by splitting sums. Some warps only copy, so that the
// others do nothing but advance their chains of mma.

#include "ops/native/cuda/kernels/gemm_parts.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kCopyingThreads = 4 * kWarpSize;

template <typename T, int kRows, int kOutputs>
struct Plan {
  static constexpr bool kRounds = kRows == kRoundingTileRows;

  static constexpr int kWarpsDown = kRows > kMmaRows ? 2 : 1;
  static constexpr int kWarpsAcross =
      kOutputs == kMmaOutputs ? 1 : 4 / kWarpsDown;
  static constexpr int kWarpRows = kRows / kWarpsDown;
  static constexpr int kWarpOutputs = kOutputs / kWarpsAcross;
  static constexpr int kThreads =
      kCopyingThreads + kWarpsDown * kWarpsAcross * kWarpSize;

  // A block keeps 24 to 48 KB of weights in flight. An H100 needs about 2.5 MB
  // in all, so some 100 blocks saturate its memory.
  static constexpr int kStageInputs =
      kRounds ? (kOutputs == kMmaOutputs ? 512 : 256) : 128;
  static constexpr int kStages = kRows == 16 ? 6 : kRows == 32 ? 5 : 4;

  using Weights = SharedTile<T, kOutputs, kStageInputs>;
  using Activations =
      std::conditional_t<kRounds, SharedTile<float, kRows, kStageInputs, 2>,
                         SharedTile<T, kRows, kStageInputs>>;

  // Leaving out the rows that a small batch lacks lets more blocks share an SM.
  static constexpr int StageBytes(int rows) {
    return Weights::kBytes +
           (kRounds && rows < kRows ? rows : kRows) * Activations::kRowBytes;
  }
};

// The work of a warp that multiplies.
template <typename T, int kRows, int kOutputs>
class Multiplier {
  using P = Plan<T, kRows, kOutputs>;
  using Weights = typename P::Weights;
  using Activations = typename P::Activations;
  using Sums = WarpSums<P::kWarpRows, P::kWarpOutputs>;

 public:
  // The tile has `rows` rows, or more if it is full.
  __device__ Multiplier(unsigned warp, int rows)
      : row_(warp / P::kWarpsAcross * P::kWarpRows),
        output_(warp % P::kWarpsAcross * P::kWarpOutputs) {
    const int lane = threadIdx.x % kWarpSize;
    weights_ = Weights::Offset(output_ + lane % 8, lane / 8);
    activations_ =
        P::kRounds
            ? Activations::Offset(min(lane / 4, rows - 1), lane % 4 / 2) +
                  lane % 2 * sizeof(float2)
            : Activations::Offset(row_ + lane % 16, lane / 16);
  }

  // Multiplies the stage's first `inputs`, or all if it has fewer.
  __device__ void Multiply(const std::byte* stage, int inputs) {
    if (inputs >= P::kStageInputs) {
      MultiplyFirst<P::kStageInputs>(stage, stage + Weights::kBytes);
      return;
    }
#pragma unroll 1
    for (int input = 0; input < inputs; input += kGemmInputMultiple) {
      MultiplyFirst<kGemmInputMultiple>(
          stage + input * sizeof(T),
          stage + Weights::kBytes +
              input * sizeof(typename Activations::Element));
    }
  }

  __device__ void Store(const Matrix<float>& out, TileOrigin tile) const {
    sums_.Store(out, {tile.row + row_, tile.output + output_});
  }

 private:
  template <int kInputs>
  __device__ void MultiplyFirst(const std::byte* weights,
                                const std::byte* activations) {
#pragma unroll
    for (int input = 0; input < kInputs; input += 2 * kMmaInputs) {
      uint32_t b[Sums::kAcross][4];
#pragma unroll
      for (int j = 0; j < Sums::kAcross; ++j) {
        LoadMatrices(weights + Weights::Moved(weights_, j * kMmaOutputs,
                                              input / Weights::kPieceColumns),
                     b[j]);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int i = 0; i < Sums::kDown; ++i) {
          uint32_t a[4];
          LoadActivations(activations, i * kMmaRows, input + half * kMmaInputs,
                          a);
#pragma unroll
          for (int j = 0; j < Sums::kAcross; ++j) {
            MultiplyAdd<T>(a, b[j][2 * half], b[j][2 * half + 1],
                           sums_.fragments[i][j]);
          }
        }
      }
    }
  }

  __device__ void LoadActivations(const std::byte* tile, int row, int input,
                                  uint32_t (&a)[4]) const {
    const auto at = [&](int column) {
      return tile + Activations::Moved(activations_, row,
                                       column / Activations::kPieceColumns);
    };
    if constexpr (P::kRounds) {
      const float2 low = *reinterpret_cast<const float2*>(at(input));
      const float2 high = *reinterpret_cast<const float2*>(at(input + 8));
      a[0] = PackSaturated<T>(low.x, low.y);
      a[2] = PackSaturated<T>(high.x, high.y);
      a[1] = a[3] = 0;  // Rows 8 to 15.
    } else {
      LoadMatrices(at(input), a);
    }
  }

  // Where the warp's part of the tile starts.
  const int row_;
  const int output_;
  // Where in the shared tiles this lane starts to read.
  unsigned weights_;
  unsigned activations_;
  Sums sums_;
};

template <typename T, int kRows, int kOutputs>
__global__ void __launch_bounds__(Plan<T, kRows, kOutputs>::kThreads, 2)
    SkinnyGemmKernel(GemmArguments arguments) {
  using P = Plan<T, kRows, kOutputs>;
  if (!NarrowToExpertTile<kRows, typename P::Activations::Element, T>(
          arguments))
    return;
  const Matrix<float>& out = arguments.out;
  const int inputs = arguments.weights.columns;
  const TileOrigin tile = TileGrid<kRows, kOutputs>::Origin(out);
  StageRing ring(P::kStages, P::StageBytes(out.rows));

  const bool copies = threadIdx.x < kCopyingThreads;
  StageCopier<typename P::Weights, typename P::Activations, kCopyingThreads,
              P::kRounds>
      copier(arguments, tile, ring);
  const auto start_copies = [&](int input) {
    if (input < inputs) copier.StartNext();
    CommitCopies();
  };
  Multiplier<T, kRows, kOutputs> multiplier(
      (threadIdx.x - kCopyingThreads) / kWarpSize, out.rows - tile.row);

  constexpr int kLead = (P::kStages - 1) * P::kStageInputs;
  if (copies) {
#pragma unroll 1
    for (int input = 0; input < kLead; input += P::kStageInputs) {
      start_copies(input);
    }
  }
#pragma unroll 1
  for (int input = 0; input < inputs; input += P::kStageInputs) {
    if (copies) AwaitCopies<P::kStages - 2>();
    // This stage has arrived, and the one before it is free.
    __syncthreads();
    if (copies) {
      start_copies(input + kLead);
    } else {
      multiplier.Multiply(ring.stage(), inputs - input);
      ring.Advance();
    }
  }
  if (!copies) multiplier.Store(out, tile);
}

}  // namespace

template <int kRows, int kOutputs>
cudaError_t LaunchSkinnyGemm(const GemmArguments& arguments,
                             cudaStream_t stream) {
  using P = Plan<__half, kRows, kOutputs>;
  static_assert(P::kStages * P::StageBytes(kRows) <= kMostSharedBytes);
  return Launch(arguments.dtype == DType::kF16
                    ? SkinnyGemmKernel<__half, kRows, kOutputs>
                    : SkinnyGemmKernel<__nv_bfloat16, kRows, kOutputs>,
                {TileGrid<kRows, kOutputs>::Blocks(arguments), P::kThreads,
                 P::kStages * P::StageBytes(arguments.out.rows)},
                stream, arguments);
}

template cudaError_t LaunchSkinnyGemm<8, 8>(const GemmArguments&, cudaStream_t);
template cudaError_t LaunchSkinnyGemm<8, 32>(const GemmArguments&,
                                             cudaStream_t);
template cudaError_t LaunchSkinnyGemm<16, 32>(const GemmArguments&,
                                              cudaStream_t);
template cudaError_t LaunchSkinnyGemm<32, 32>(const GemmArguments&,
                                              cudaStream_t);
template cudaError_t LaunchSkinnyGemm<64, 32>(const GemmArguments&,
                                              cudaStream_t);

}  // namespace lockstep::ops::cuda
