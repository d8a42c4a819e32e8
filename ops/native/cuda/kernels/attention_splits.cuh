#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_SPLITS_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_SPLITS_CUH_

#include <cfloat>

#include "ops/native/cuda/kernels/heads.h"
#include "ops/native/cuda/kernels/matrix.h"
#include "ops/native/cuda/kernels/ptx.cuh"

// The one order in which a query takes in a cache of f16 or int8.
//
// Runs of 128 positions are dealt out to 32 splits in turn. So the splits are
// about equally long, and no more numerous at 128K tokens than at 4K. Each is
// summed from nothing, a page at a time, and they merge from first to last. A
// page or a split that a query does not see leaves its sums as they are.
namespace lockstep::ops::cuda {

inline constexpr int kPagesPerRun = 4;
inline constexpr int kMostSplits = 32;

constexpr int PagesFor(int tokens) {
  return PartsToCover(tokens, kTokensPerPage);
}

constexpr int SplitsFor(int pages) {
  const int runs = PartsToCover(pages, kPagesPerRun);
  return runs < kMostSplits ? runs : kMostSplits;
}

constexpr int SplitOfPage(unsigned page) {
  return page / kPagesPerRun % kMostSplits;
}

constexpr int NextPageInSplit(int page) {
  const bool ends_run = (page + 1) % kPagesPerRun == 0;
  return page + 1 + (ends_run ? (kMostSplits - 1) * kPagesPerRun : 0);
}

// The positions from `begin` up to, but not including, `end`.
struct TokenSpan {
  constexpr bool contains(int position) const {
    return begin <= position && position < end;
  }
  constexpr int first_page() const { return begin / unsigned{kTokensPerPage}; }
  constexpr int end_page() const { return PagesFor(end); }
  constexpr int end_split() const { return SplitsFor(end_page()); }

  // The first page of `split` from first_page() on. It may be past the span.
  constexpr int FirstPageIn(int split) const {
    const unsigned run = first_page() / kPagesPerRun;
    const unsigned ahead = (split - run) % kMostSplits;
    return ahead == 0 ? first_page() : (run + ahead) * kPagesPerRun;
  }
  constexpr bool Reaches(int split) const {
    return FirstPageIn(split) < end_page();
  }

  int begin;
  int end;
};

// A query's softmax over some tokens, whose weights are relative to `max`.
struct alignas(8) Softmax {
  // Raises `max` to `score`. Gives the factor that weights so far shrink by.
  __device__ float Raise(float score, float log2_scale) {
    const float before = max;
    max = fmaxf(max, score);
    return WeightOf(before, log2_scale);
  }

  __device__ float WeightOf(float score, float log2_scale) const {
    return FastExp2((score - max) * log2_scale);
  }

  float max = -FLT_MAX;  // Finite, so that a masked score has weight 0.
  float weight = 0;
};

// How the weighted sums of a split join those of the splits before it.
struct MergeFactors {
  __device__ float Apply(float total, float split) const {
    return fmaf(split, of_split, total * of_total);
  }

  float of_total;
  float of_split;
};

__device__ inline MergeFactors Merge(const Softmax& split, float log2_scale,
                                     Softmax& total) {
  MergeFactors factors;
  factors.of_total = total.Raise(split.max, log2_scale);
  factors.of_split = total.WeightOf(split.max, log2_scale);
  total.weight = factors.Apply(total.weight, split.weight);
  return factors;
}

// Turns the weighted sums of all splits into results.
class Normalizer {
 public:
  __device__ explicit Normalizer(const Softmax& total)
      : reciprocal_(1 / total.weight) {}

  // Adding 0 turns -0 into 0, as a masked token may have done.
  __device__ float operator()(float sum) const {
    return fmaf(sum, reciprocal_, 0);
  }

 private:
  float reciprocal_;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_SPLITS_CUH_
