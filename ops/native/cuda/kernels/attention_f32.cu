// One warp takes a head of a query through all of its pages, so nothing that
// shares the call can change its bits.

#include <cmath>

#include "ops/native/cuda/kernels/attention.h"
#include "ops/native/cuda/kernels/attention_batch.cuh"
#include "ops/native/cuda/kernels/attention_splits.cuh"
#include "ops/native/cuda/kernels/launch.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kDimsPerLane = kMaxHeadDim / kWarpSize;
static_assert(kTokensPerPage == kWarpSize);

// Of the token of this lane.
__device__ float Score(const AttentionProblem& problem, const float* query,
                       const float* keys) {
  float score = 0;
  for (int dim = 0; dim < problem.head_dim; ++dim) {
    score = fmaf(query[dim], keys[OffsetInPage(Lane(), dim)], score);
  }
  return score;
}

// Adds `tokens` of a page. Lane t has the `weight` of token t. Lane l sums
// dimensions l, l + 32, ...
__device__ void AddValues(const AttentionProblem& problem, const float* values,
                          const TokenSpan& tokens, float weight, float factor,
                          float (&sums)[kDimsPerLane]) {
#pragma unroll
  for (int i = 0; i < kDimsPerLane; ++i) {
    if (i * kWarpSize >= problem.head_dim) break;
    const float* const column =
        values + OffsetInPage(0, i * kWarpSize + Lane());
    float sum = 0;
#pragma unroll 4
    for (int token = tokens.begin; token < tokens.end; ++token) {
      sum = fmaf(__shfl_sync(kAllLanes, weight, token),
                 column[OffsetInPage(token, 0)], sum);
    }
    sums[i] = fmaf(sums[i], factor, sum);
  }
}

// x counts rows, and y heads.
__global__ void __launch_bounds__(kWarpSize)
    AttendInF32Kernel(const AttentionProblem problem) {
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int index = CountInWarp(problem.sequences, [&](int i) {
    return problem.query_starts[i + 1] <= row;
  });
  if (index == problem.sequences) return;
  const Sequence sequence(problem, index);
  const TokenSpan seen = sequence.SeenBy(problem, row - sequence.first_row);

  Softmax softmax;
  float sums[kDimsPerLane] = {};
  for (int page = seen.first_page(); page < seen.end_page(); ++page) {
    const float* const keys =
        reinterpret_cast<const float*>(problem.cache.data) +
        problem.cache.KeysOf(sequence.pages[page], problem.kv_head_of[head]);
    const int start = page * kTokensPerPage;
    const TokenSpan tokens = {max(seen.begin - start, 0),
                              min(seen.end - start, kTokensPerPage)};
    const float score =
        tokens.contains(Lane())
            ? Score(problem, problem.queries.At(row, head), keys)
            : -INFINITY;
    const float factor = softmax.Raise(MaxInWarp(score), problem.log2_scale);
    const float weight = softmax.WeightOf(score, problem.log2_scale);
    softmax.weight = fmaf(softmax.weight, factor, SumInWarp(weight));
    AddValues(problem, keys + problem.cache.elements_per_head(), tokens, weight,
              factor, sums);
  }

  const Normalizer normalize(softmax);
#pragma unroll
  for (int i = 0; i < kDimsPerLane; ++i) {
    const int dim = i * kWarpSize + Lane();
    if (dim < problem.head_dim) {
      problem.out.At(row, head)[dim] = normalize(sums[i]);
    }
  }
}

}  // namespace

cudaError_t LaunchF32Attention(const AttentionProblem& problem,
                               cudaStream_t stream) {
  return Launch(AttendInF32Kernel,
                {dim3(problem.tokens, problem.queries.count), kWarpSize},
                stream, problem);
}

}  // namespace lockstep::ops::cuda
