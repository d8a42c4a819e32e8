// GEMM for quantized weights. Tensor cores multiply the integers themselves, as
// bf16: that holds each of them exactly, and has the range that activations
// need. The scale is applied to a group's f32 sum, so no weight is rounded
// again.

#include <algorithm>
#include <bit>

#include "ops/native/cuda/kernels/gemm_pipeline.cuh"
#include "ops/native/cuda/kernels/quantized_block.cuh"

namespace lockstep::ops::cuda {
namespace {

// The blocks of kOutputs by kInputs weights in shared memory, panel by panel. A
// warp reads neighbouring shares, so they need no permutation.
template <DType kFormat, int kOutputs, int kInputs>
struct BlockTile {
  using Element = std::byte;
  using Block = QuantizedBlock<kFormat>;
  static constexpr int kPanels = kOutputs / kBlockOutputs;
  static constexpr int kPanelBytes = kInputs / kBlockInputs * sizeof(Block);
  static constexpr int kBytes = kPanels * kPanelBytes;
  static_assert(sizeof(Block) % kPieceBytes == 0);

  __device__ static int BytesBefore(unsigned input) {
    return input / kBlockInputs * sizeof(Block);
  }
};

}  // namespace

template <DType kFormat, int kOutputs, int kInputs, int kThreads>
class TileCopier<BlockTile<kFormat, kOutputs, kInputs>, kThreads> {
 public:
  __device__ TileCopier(const Matrix<const void>& weights, int first_output,
                        unsigned thread)
      : own_(thread * kPieceBytes),
        outputs_left_(weights.rows - first_output),
        jump_(kBlockOutputs * weights.stride),
        bytes_left_(jump_ - own_),
        from_(weights.As<const std::byte>().Row(first_output) + own_) {}

  __device__ void StartNext(std::byte* tile) {
    const std::byte* from = from_;
#pragma unroll
    for (int panel = 0; panel < Tile::kPanels; ++panel) {
      const int to_read =
          panel * kBlockOutputs < outputs_left_ ? bytes_left_ : 0;
#pragma unroll
      for (int at = 0; at < Tile::kPanelBytes; at += kBytesAtOnce) {
        if (at + kBytesAtOnce <= Tile::kPanelBytes ||
            own_ < Tile::kPanelBytes - at) {
          CopyAsync(tile + panel * Tile::kPanelBytes + at + own_, from + at,
                    at < to_read);
        }
      }
      from += jump_;
    }
    from_ += Tile::kPanelBytes;
    bytes_left_ -= Tile::kPanelBytes;
  }

 private:
  using Tile = BlockTile<kFormat, kOutputs, kInputs>;
  static constexpr int kBytesAtOnce = kThreads * kPieceBytes;

  // This thread copies the piece at `own_` of every kBytesAtOnce of a panel.
  const int own_;
  const int outputs_left_;
  const int jump_;  // The bytes of a whole panel.
  int bytes_left_;
  const std::byte* from_;
};

namespace {

constexpr int StageInputs(int rows) {
  return rows == kRoundingTileRows ? 256 : rows == 32 ? 128 : 64;
}

template <DType kFormat, int kRows, int kOutputs,
          int kInputs = StageInputs(kRows)>
struct Plan : StageLayout<BlockTile<kFormat, kOutputs, kInputs>, __nv_bfloat16,
                          kRows, kInputs> {
  // Stages of so few bytes fill memory's queue only if there are many.
  static constexpr int kStages =
      std::min(7, kMostSharedBytes / Plan::StageBytes(kRows));

  // A warp has all the rows, so that each weight is widened once. The sums of
  // a group take as many registers again, which rules out 128 by 128.
  static constexpr int kWarps = 4;
  static constexpr int kWarpOutputs = kOutputs / kWarps;
  static constexpr int kThreads = kCopyingThreads + kWarps * kWarpSize;
  static_assert(kBlockOutputs % kWarpOutputs == 0);
};

// The integers in the low kBits of each half of `word`, as two bf16. From 128
// to 256 a bf16 counts in ones, so bits that are laid over 128 add to it.
template <int kBits>
__device__ inline uint32_t Widen(uint32_t word) {
  constexpr uint32_t kBoth = 0x10001;
  constexpr uint32_t kOne = 0x3F80 * kBoth;
  constexpr uint32_t kPlus128 = 0x4300 * kBoth;
  constexpr uint32_t kMinus128 = 0xC300 * kBoth;
  constexpr uint32_t kSign = kBoth << (kBits - 1);
  constexpr uint32_t kBelowSign = kSign - kBoth;
  // Four bits with the sign flipped are 8 more than their integer. Eight do not
  // fit, so their sign, which is worth -128, goes into the other term.
  const uint32_t raised =
      kBits == 4 ? (word & (kSign | kBelowSign)) ^ (kPlus128 | kSign)
                 : (word & kBelowSign) | kPlus128;
  const uint32_t lowering = (kBits == 4 ? kSign : word & kSign) | kMinus128;
  const auto pair = [](uint32_t bits) {
    return __nv_bfloat162(std::bit_cast<__nv_bfloat162_raw>(bits));
  };
  // Before sm_90, bf16 has a multiply-add but no addition.
  return std::bit_cast<uint32_t>(
      __nv_bfloat162_raw(__hfma2(pair(raised), pair(kOne), pair(lowering))));
}

// The work of a warp that multiplies.
template <DType kFormat, int kRows, int kOutputs>
class Multiplier {
  using P = Plan<kFormat, kRows, kOutputs>;
  using Block = QuantizedBlock<kFormat>;
  using Sums = WarpSums<kRows, P::kWarpOutputs>;

 public:
  // The tile has `rows` rows, or more if it is full.
  __device__ Multiplier(unsigned warp, int rows)
      : output_(warp * P::kWarpOutputs), activations_(0, rows) {}

  template <int kInputs>
  __device__ void MultiplyFirst(const std::byte* weights,
                                const std::byte* activations) {
    const auto* const blocks = reinterpret_cast<const Block*>(
        weights + output_ / kBlockOutputs * P::Weights::kPanelBytes);
    constexpr int kGroups = kInputs / kBlockInputs;
    // A short warp hides its latencies by overlapping groups. A tall one has
    // enough work in one, and no registers for more.
#pragma unroll(kRows < 64 ? kGroups : 1)
    for (int group = 0; group < kGroups; ++group) {
      AddGroup(blocks[group], activations, group * kBlockInputs);
    }
  }

  __device__ void Store(const Matrix<float>& out, TileOrigin tile) const {
    sums_.Store(out, {tile.row, tile.output + output_});
  }

 private:
  // What a lane needs of the groups of eight outputs.
  struct Operand {
    __device__ void Load(const Block& block, unsigned first_output) {
      const typename Block::Share share =
          block.shares[first_output * Block::kOutputLanes + Lane()];
#pragma unroll
      for (int pair = 0; pair < Block::kSharePairs; ++pair) {
        pairs[pair] = Widen<Block::kBits>(share.Shifted(pair));
      }
      scales = __half22float2(reinterpret_cast<const __half2*>(
          block.scales + first_output)[Lane() % 4]);
    }

    uint32_t pairs[Block::kSharePairs];
    float2 scales;  // Of the two outputs whose sums the lane has.
  };

  __device__ void AddGroup(const Block& block, const std::byte* activations,
                           int input) {
    Operand b[Sums::kAcross];
#pragma unroll
    for (int j = 0; j < Sums::kAcross; ++j) {
      b[j].Load(block, output_ % kBlockOutputs + j * kMmaOutputs);
    }
#pragma unroll
    for (int i = 0; i < Sums::kDown; ++i) {
      uint32_t a[2][4];
      activations_.Load(activations, i * kMmaRows, input, a[0]);
      activations_.Load(activations, i * kMmaRows, input + kMmaInputs, a[1]);
#pragma unroll
      for (int j = 0; j < Sums::kAcross; ++j) {
        const auto& [pairs, scales] = b[j];
        float unscaled[4] = {};
        MultiplyAdd<__nv_bfloat16>(a[0], pairs[0], pairs[1], unscaled);
        MultiplyAdd<__nv_bfloat16>(a[1], pairs[2], pairs[3], unscaled);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          float& sum = sums_.fragments[i][j][k];
          sum = fmaf(unscaled[k], k % 2 == 0 ? scales.x : scales.y, sum);
        }
      }
    }
  }

  // Where the warp's part of the tile starts.
  const int output_;
  const typename P::ActivationReader activations_;
  Sums sums_;
};

template <DType kFormat, int kRows, int kOutputs>
__global__ void __launch_bounds__(Plan<kFormat, kRows, kOutputs>::kThreads,
                                  kOutputs > 64 ? 1 : 2)
    QuantizedGemmKernel(GemmArguments arguments) {
  CopyAndMultiply<Plan<kFormat, kRows, kOutputs>, kOutputs,
                  Multiplier<kFormat, kRows, kOutputs>>(arguments);
}

template <DType kFormat, int kRows, int kOutputs>
cudaError_t LaunchForFormat(const GemmArguments& arguments,
                            cudaStream_t stream) {
  using P = Plan<kFormat, kRows, kOutputs>;
  return Launch(QuantizedGemmKernel<kFormat, kRows, kOutputs>,
                {TileGrid<kRows, kOutputs>::Blocks(arguments), P::kThreads,
                 P::kStages * P::StageBytes(arguments.out.rows)},
                stream, arguments);
}

}  // namespace

template <int kRows, int kOutputs>
cudaError_t LaunchQuantizedGemm(const GemmArguments& arguments,
                                cudaStream_t stream) {
  return arguments.dtype == DType::kInt8
             ? LaunchForFormat<DType::kInt8, kRows, kOutputs>(arguments, stream)
             : LaunchForFormat<DType::kInt4, kRows, kOutputs>(arguments,
                                                              stream);
}

template cudaError_t LaunchQuantizedGemm<8, 32>(const GemmArguments&,
                                                cudaStream_t);
template cudaError_t LaunchQuantizedGemm<32, 32>(const GemmArguments&,
                                                 cudaStream_t);
template cudaError_t LaunchQuantizedGemm<64, 64>(const GemmArguments&,
                                                 cudaStream_t);
template cudaError_t LaunchQuantizedGemm<64, 128>(const GemmArguments&,
                                                  cudaStream_t);

}  // namespace lockstep::ops::cuda
