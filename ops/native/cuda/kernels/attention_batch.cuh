#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_BATCH_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_BATCH_CUH_

#include "ops/native/cuda/kernels/attention.h"
#include "ops/native/cuda/kernels/attention_splits.cuh"
#include "ops/native/cuda/kernels/warp.cuh"

// The host never sees the lengths or the map of heads, so each warp of an
// attention kernel finds its own work in them.
namespace lockstep::ops::cuda {

struct Sequence {
  __device__ Sequence(const AttentionProblem& problem, int index)
      : index(index),
        first_row(problem.query_starts[index]),
        queries(problem.query_starts[index + 1] - first_row),
        length(problem.lengths[index]),
        pages(problem.page_table + index * problem.page_table_stride) {}

  // How many tokens there are up to a query, its own included.
  __device__ int LengthAt(int query) const {
    return length - queries + query + 1;
  }

  __device__ int FirstSeenBy(const AttentionProblem& problem, int query) const {
    return problem.window == 0 ? 0 : max(LengthAt(query) - problem.window, 0);
  }

  // What any of the queries from `first` to `last` sees.
  __device__ TokenSpan SeenBy(const AttentionProblem& problem, int first,
                              int last) const {
    TokenSpan seen = {FirstSeenBy(problem, first), LengthAt(last)};
    if (problem.visible_ends == nullptr) return seen;
#pragma unroll 1
    for (int query = first; query <= last; ++query) {
      seen.end = max(seen.end, problem.visible_ends[first_row + query]);
    }
    return seen;
  }
  __device__ TokenSpan SeenBy(const AttentionProblem& problem,
                              int query) const {
    return SeenBy(problem, query, query);
  }

  int index;
  int first_row;
  int queries;
  int length;
  const int32_t* pages;
};

// The query heads that read one KV head. A whole warp makes each call.
class HeadGroup {
 public:
  __device__ HeadGroup(const AttentionProblem& problem, int kv_head)
      : problem_(problem),
        kv_head_(kv_head),
        size_(CountInWarp(problem.queries.count,
                          [&](int head) { return Holds(head); })) {}

  __device__ int kv_head() const { return kv_head_; }
  __device__ int size() const { return size_; }

  // Each lane may ask for another member.
  __device__ int Member(int index) const {
    int head = 0;
#pragma unroll 1
    for (int first = 0; first < problem_.queries.count; first += kWarpSize) {
      const int own = first + Lane();
      unsigned members =
          __ballot_sync(kAllLanes, own < problem_.queries.count && Holds(own));
      for (; members != 0 && index >= 0; members &= members - 1, --index) {
        head = first + __ffs(static_cast<int>(members)) - 1;
      }
    }
    return head;
  }

 private:
  __device__ bool Holds(int head) const {
    return problem_.kv_head_of[head] == kv_head_;
  }

  const AttentionProblem& problem_;
  int kv_head_;
  int size_;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_BATCH_CUH_
