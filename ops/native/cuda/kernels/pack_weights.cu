#include "ops/native/cuda/kernels/pack_weights.h"
#include "ops/native/cuda/kernels/quad.cuh"
#include "ops/native/cuda/kernels/quantized_block.cuh"
#include "ops/quantization.h"

namespace lockstep::ops::cuda {
namespace {

// It runs once for each weight, behind a far slower copy from the host.
template <typename Bits>
__global__ void PackWeightsKernel(PackWeightsArguments arguments) {
  const auto weights = arguments.weights.As<const Bits>();
  const auto packed = arguments.packed.As<Bits>();
  const int row = OwnRow();
  const int first = OwnColumn();
  if (first >= packed.columns) return;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const bool present = row < weights.rows && first + i < weights.columns;
    packed.Row(row)[first + i] = present ? weights.Row(row)[first + i] : 0;
  }
}

// The odd length puts the same input of each group in another bank.
using SharedGroup = float[kBlockInputs + 1];

// Padding reads as zero.
__device__ inline float ReadWeight(const PackWeightsArguments& arguments,
                                   int output, int input) {
  const auto& [dtype, weights, packed] = arguments;
  if (output >= weights.rows || input >= weights.columns) return 0;
  if (dtype == DType::kF32) return weights.As<const float>().Row(output)[input];
  if (dtype == DType::kF16)
    return weights.As<const __half>().Row(output)[input];
  return weights.As<const __nv_bfloat16>().Row(output)[input];
}

// A warp makes a block. Its lanes read an input each, and then round a group
// each.
template <DType kFormat>
__global__ void QuantizeKernel(PackWeightsArguments arguments) {
  using Block = QuantizedBlock<kFormat>;
  static_assert(kBlockOutputs == kWarpSize && kBlockInputs == kWarpSize);
  const int first_output = blockIdx.x * kBlockOutputs;
  SharedGroup* const groups = DynamicShared<SharedGroup>();
#pragma unroll 4
  for (int output = 0; output < kBlockOutputs; ++output) {
    groups[output][threadIdx.x] =
        ReadWeight(arguments, first_output + output,
                   blockIdx.y * kBlockInputs + threadIdx.x);
  }
  __syncwarp();

  const int output = threadIdx.x;
  const float* const group = groups[output];
  const __half scale = __ushort_as_half(static_cast<uint16_t>(
      PackSaturated<__half>(BestScale(kFormat, group, kBlockInputs), 0)));
  Block& block = reinterpret_cast<Block*>(
      arguments.packed.As<std::byte>().Row(first_output))[blockIdx.y];
  block.scales[output] = scale;
#pragma unroll 1
  for (int lane = 0; lane < Block::kOutputLanes; ++lane) {
    typename Block::Share share = {};
#pragma unroll
    for (int i = 0; i < 2 * Block::kSharePairs; ++i) {
      const float weight = group[Block::Share::InputOf(lane, i / 2) + i % 2];
      share.Set(i / 2, i % 2, QuantizedWeight(kFormat, weight, scale));
    }
    block.shares[output * Block::kOutputLanes + lane] = share;
  }
}

}  // namespace

cudaError_t LaunchPackWeights(DType format,
                              const PackWeightsArguments& arguments,
                              cudaStream_t stream) {
  const Matrix<void>& packed = arguments.packed;
  if (!IsQuantized(format)) {
    return Launch(format == DType::kF32 ? PackWeightsKernel<uint32_t>
                                        : PackWeightsKernel<uint16_t>,
                  ThreadPerQuad(packed.rows, packed.columns), stream,
                  arguments);
  }
  return Launch(
      format == DType::kInt8 ? QuantizeKernel<DType::kInt8>
                             : QuantizeKernel<DType::kInt4>,
      {dim3(packed.rows / kBlockOutputs, packed.columns / kBlockInputs),
       kWarpSize, kBlockOutputs * sizeof(SharedGroup)},
      stream, arguments);
}

}  // namespace lockstep::ops::cuda
