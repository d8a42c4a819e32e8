#include "ops/native/cuda/kernels/attention_plan.cuh"
#include "ops/native/cuda/kernels/launch.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kWarps = 4;

// Merges four dimensions, from `dim` on, of the splits that hold `seen`. Split
// 0 is stored at `first`.
__device__ void MergeRow(const AttentionPlan& plan, int64_t first,
                         const TokenSpan& seen, int dim, float* out) {
  const Softmax* const softmaxes = plan.split_softmaxes() + first;
  const float* const values =
      plan.split_values + first * plan.cache.width + dim;
  Softmax total;
  float sums[4] = {};
  // Loads go out together. Those left out stand for empty splits.
  constexpr int kBatch = 8;
  static_assert(kMostSplits % kBatch == 0);
  for (int begin = 0; begin < seen.end_split(); begin += kBatch) {
    Softmax splits[kBatch];
    float4 split_sums[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (!seen.Reaches(begin + i)) continue;
      splits[i] = softmaxes[begin + i];
      split_sums[i] = *reinterpret_cast<const float4*>(
          values + (begin + i) * plan.cache.width);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const MergeFactors factors = Merge(splits[i], plan.log2_scale, total);
      sums[0] = factors.Apply(sums[0], split_sums[i].x);
      sums[1] = factors.Apply(sums[1], split_sums[i].y);
      sums[2] = factors.Apply(sums[2], split_sums[i].z);
      sums[3] = factors.Apply(sums[3], split_sums[i].w);
    }
  }
  const Normalizer normalize(total);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (dim + i < plan.head_dim) out[dim + i] = normalize(sums[i]);
  }
}

// x counts sequences, y queries and z heads, of which each warp takes one. Left
// to aim for more blocks on an SM, ptxas saves registers by loading one split
// at a time.
__global__ void __launch_bounds__(kWarps* kWarpSize, 4)
    MergeSplitsKernel(const __grid_constant__ AttentionPlan plan) {
  const Sequence sequence(plan, blockIdx.x);
  const int head = blockIdx.z * kWarps + Warp();
  if (!plan.Spreads(sequence) || head >= plan.queries.count) return;
  for (int query = blockIdx.y; query < sequence.queries; query += gridDim.y) {
    const int token = sequence.first_row + query;
    const int first = plan.FirstSplit(sequence, token, head);
    const TokenSpan seen = sequence.SeenBy(plan, query);
    float* const out = plan.out.At(token, head);
    for (int dim = Lane() * 4; dim < plan.head_dim; dim += 4 * kWarpSize) {
      MergeRow(plan, first, seen, dim, out);
    }
  }
}

}  // namespace

cudaError_t LaunchMergeSplits(const AttentionPlan& plan, cudaStream_t stream) {
  const dim3 blocks(plan.sequences, plan.expected_queries(),
                    PartsToCover(plan.queries.count, kWarps));
  return Launch(MergeSplitsKernel, {blocks, kWarps * kWarpSize}, stream, plan);
}

}  // namespace lockstep::ops::cuda
