#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PIPELINE_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PIPELINE_CUH_

#include <type_traits>

#include "ops/native/cuda/kernels/gemm_parts.cuh"

// A GEMM in which some warps only copy, so that the others do nothing but
// multiply. The kernels for few rows and for quantized weights are built on it.
namespace lockstep::ops::cuda {

inline constexpr int kCopyingThreads = 4 * kWarpSize;

// What a stage holds: WeightsTile, then kRows by kInputs activations that are
// multiplied as T.
template <typename WeightsTile, typename T, int kRows, int kInputs>
struct StageLayout {
  static constexpr bool kRounds = kRows == kRoundingTileRows;
  static constexpr int kStageInputs = kInputs;

  using Weights = WeightsTile;
  using Activations =
      std::conditional_t<kRounds, SharedTile<float, kRows, kInputs, 2>,
                         SharedTile<T, kRows, kInputs>>;

  // Leaving out the rows that a small batch lacks lets more blocks share an SM.
  static constexpr int StageBytes(int rows) {
    return Weights::kBytes +
           (kRounds && rows < kRows ? rows : kRows) * Activations::kRowBytes;
  }

  // Reads a warp's activations as the first operand of mma.
  class ActivationReader {
   public:
    // The warp's rows start at `first_row`. The tile has `rows` rows, or more
    // if it is full.
    __device__ ActivationReader(int first_row, int rows)
        : offset_(kRounds ? Activations::Offset(min(Lane() / 4, rows - 1),
                                                Lane() % 4 / 2) +
                                Lane() % 2 * sizeof(float2)
                          : Activations::Offset(first_row + Lane() % 16,
                                                Lane() / 16)) {}

    __device__ void Load(const std::byte* tile, int row, int input,
                         uint32_t (&a)[4]) const {
      const auto at = [&](int column) {
        return tile + Activations::Moved(offset_, row,
                                         column / Activations::kPieceColumns);
      };
      if constexpr (kRounds) {
        const float2 low = *reinterpret_cast<const float2*>(at(input));
        const float2 high = *reinterpret_cast<const float2*>(at(input + 8));
        a[0] = PackSaturated<T>(low.x, low.y);
        a[2] = PackSaturated<T>(high.x, high.y);
        a[1] = a[3] = 0;  // Rows 8 to 15.
      } else {
        LoadMatrices(at(input), a);
      }
    }

   private:
    const unsigned offset_;
  };
};

// Multiplies the stage's first `inputs`, or all if it has fewer.
template <typename P, typename Multiplier>
__device__ inline void MultiplyStage(const std::byte* stage, int inputs,
                                     Multiplier& multiplier) {
  const std::byte* const activations = stage + P::Weights::kBytes;
  if (P::kStageInputs == kGemmInputMultiple || inputs >= P::kStageInputs) {
    multiplier.template MultiplyFirst<P::kStageInputs>(stage, activations);
  } else if constexpr (P::kStageInputs > kGemmInputMultiple) {
#pragma unroll 1
    for (int input = 0; input < inputs; input += kGemmInputMultiple) {
      multiplier.template MultiplyFirst<kGemmInputMultiple>(
          stage + P::Weights::BytesBefore(input),
          activations + P::Activations::BytesBefore(input));
    }
  }
}

// Computes the block's tile of kOutputs outputs. P is a StageLayout that also
// has kStages, and each warp after the copying ones is a Multiplier.
template <typename P, int kOutputs, typename Multiplier>
__device__ inline void CopyAndMultiply(GemmArguments& arguments) {
  using Weights = typename P::Weights;
  using Activations = typename P::Activations;
  constexpr int kRows = Activations::kRows;
  static_assert(P::kStages * P::StageBytes(kRows) <= kMostSharedBytes);
  if (!NarrowToExpertTile<kRows, typename Activations::Element,
                          typename Weights::Element>(arguments)) {
    return;
  }
  const Matrix<float>& out = arguments.out;
  const int inputs = arguments.weights.columns;
  const TileOrigin tile = TileGrid<kRows, kOutputs>::Origin(out);
  StageRing ring(P::kStages, P::StageBytes(out.rows));

  const bool copies = threadIdx.x < kCopyingThreads;
  StageCopier<Weights, Activations, kCopyingThreads, P::kRounds> copier(
      arguments, tile, ring);
  const auto start_copies = [&](int input) {
    if (input < inputs) copier.StartNext();
    CommitCopies();
  };
  Multiplier multiplier((threadIdx.x - kCopyingThreads) / kWarpSize,
                        out.rows - tile.row);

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
      MultiplyStage<P>(ring.stage(), inputs - input, multiplier);
      ring.Advance();
    }
  }
  if (!copies) multiplier.Store(out, tile);
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_PIPELINE_CUH_
