#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_PLAN_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_PLAN_CUH_

#include <algorithm>

#include "ops/native/cuda/kernels/attention_batch.cuh"
#include "ops/native/cuda/kernels/attention_splits.cuh"

namespace lockstep::ops::cuda {

// Which sequences of a call on tensor cores pass through scratch memory: all of
// a small call or a decode step, and otherwise those that have one query.
struct AttentionPlan : AttentionProblem {
  // So few make too few tiles to fill the chip.
  static constexpr int kFewTokens = 64;

  AttentionPlan(const AttentionProblem& problem, std::byte* scratch)
      : AttentionProblem(problem),
        spreads_all(tokens <= std::max(sequences, kFewTokens)),
        splits(SplitsFor(most_pages)),
        split_values(reinterpret_cast<float*>(scratch)) {}

  // Whether several blocks share out its splits.
  __device__ bool Spreads(const Sequence& sequence) const {
    return spreads_all || sequence.queries == 1;
  }

  // Where scratch memory has the first split of a head of a token.
  __device__ int FirstSplit(const Sequence& sequence, int token,
                            int head) const {
    const int row = spreads_all ? token : sequence.index;
    return (row * queries.count + head) * splits;
  }

  constexpr int64_t stored_splits() const {
    return int64_t{spreads_all ? tokens : sequences} * queries.count * splits;
  }
  __device__ Softmax* split_softmaxes() const {
    return reinterpret_cast<Softmax*>(split_values +
                                      stored_splits() * cache.width);
  }

  // The most queries of a sequence that is spread, unless others have none.
  int expected_queries() const {
    return spreads_all ? std::max(tokens - sequences, 0) + 1 : 1;
  }
  // The size of a HeadGroup, if they are even.
  int expected_group() const {
    return PartsToCover(queries.count, cache.heads);
  }

  bool spreads_all;
  int splits;
  float* split_values;  // [stored_splits()][cache.width], then the softmaxes.
};

// Writes the results of those sequences.
cudaError_t LaunchMergeSplits(const AttentionPlan& plan, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_PLAN_CUH_
