// GEMM for few rows. The chip is filled by narrow tiles and a deep queue of
// copies rather than by splitting sums.

#include "ops/native/cuda/kernels/gemm_pipeline.cuh"

namespace lockstep::ops::cuda {
namespace {

// With Plan::kStages, a block keeps 24 to 48 KB of weights in flight. An H100
// needs about 2.5 MB in all, so some 100 blocks saturate its memory.
constexpr int StageInputs(int rows, int outputs) {
  if (rows != kRoundingTileRows) return 128;
  return outputs == kMmaOutputs ? 512 : 256;
}

template <typename T, int kRows, int kOutputs,
          int kInputs = StageInputs(kRows, kOutputs)>
struct Plan : StageLayout<SharedTile<T, kOutputs, kInputs>, T, kRows, kInputs> {
  static constexpr int kStages = kRows == 16 ? 6 : kRows == 32 ? 5 : 4;

  static constexpr int kWarpsDown = kRows > kMmaRows ? 2 : 1;
  static constexpr int kWarpsAcross =
      kOutputs == kMmaOutputs ? 1 : 4 / kWarpsDown;
  static constexpr int kWarpRows = kRows / kWarpsDown;
  static constexpr int kWarpOutputs = kOutputs / kWarpsAcross;
  static constexpr int kThreads =
      kCopyingThreads + kWarpsDown * kWarpsAcross * kWarpSize;
};

// The work of a warp that multiplies.
template <typename T, int kRows, int kOutputs>
class Multiplier {
  using P = Plan<T, kRows, kOutputs>;
  using Weights = typename P::Weights;
  using Sums = WarpSums<P::kWarpRows, P::kWarpOutputs>;

 public:
  // The tile has `rows` rows, or more if it is full.
  __device__ Multiplier(unsigned warp, int rows)
      : row_(warp / P::kWarpsAcross * P::kWarpRows),
        output_(warp % P::kWarpsAcross * P::kWarpOutputs),
        weights_(Weights::Offset(output_ + Lane() % 8, Lane() / 8)),
        activations_(row_, rows) {}

  __device__ void Store(const Matrix<float>& out, TileOrigin tile) const {
    sums_.Store(out, {tile.row + row_, tile.output + output_});
  }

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
          activations_.Load(activations, i * kMmaRows,
                            input + half * kMmaInputs, a);
#pragma unroll
          for (int j = 0; j < Sums::kAcross; ++j) {
            MultiplyAdd<T>(a, b[j][2 * half], b[j][2 * half + 1],
                           sums_.fragments[i][j]);
          }
        }
      }
    }
  }

 private:
  // Where the warp's part of the tile starts.
  const int row_;
  const int output_;
  // Where in the shared tile this lane starts to read.
  const unsigned weights_;
  const typename P::ActivationReader activations_;
  Sums sums_;
};

template <typename T, int kRows, int kOutputs>
__global__ void __launch_bounds__(Plan<T, kRows, kOutputs>::kThreads, 2)
    SkinnyGemmKernel(GemmArguments arguments) {
  CopyAndMultiply<Plan<T, kRows, kOutputs>, kOutputs,
                  Multiplier<T, kRows, kOutputs>>(arguments);
}

}  // namespace

template <int kRows, int kOutputs>
cudaError_t LaunchSkinnyGemm(const GemmArguments& arguments,
                             cudaStream_t stream) {
  using P = Plan<__half, kRows, kOutputs>;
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
