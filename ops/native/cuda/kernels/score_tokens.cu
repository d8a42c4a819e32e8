// The first kernel reads the logits with the whole chip, and sums up each slice
// of 256: its leader, and its weight in units of that leader's. The second has
// a warp for each query, which adds those weights in a fixed order. It lists
// the best tokens by taking the best leader again and again, and so reads one
// slice for each.

#include <cmath>
#include <numbers>

#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/score_tokens.h"
#include "ops/native/cuda/kernels/token_ranks.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kSummaryWarps = 4;

struct ScoreArguments : ScoreProblem {
  int slices;
  Rank* leaders;   // [queries, slices]
  float* weights;  // [queries, slices]
};

// exp(logit - max). fmaxf() drops the NaN of a slice that is all -infinity.
__device__ float WeightBelow(float max, float logit) {
  return fmaxf(FastExp2((logit - max) * std::numbers::log2e_v<float>), 0);
}

// x counts queries, and y slices, of which each warp takes one.
__global__ void __launch_bounds__(kSummaryWarps* kWarpSize)
    SummarizeSlicesKernel(const ScoreArguments args) {
  const int query = blockIdx.x;
  const int slice = blockIdx.y * kSummaryWarps + Warp();
  if (slice >= args.slices) return;
  const int row = args.rows[query];
  const Rank leader = LeaderOf(args.logits, row, slice);
  float weight = 0;
  ForEachInSlice(args.logits, row, slice, [&](Rank rank) {
    weight += WeightBelow(LogitOf(leader), LogitOf(rank));
  });
  weight = SumInWarp(weight);
  if (Lane() != 0) return;
  args.leaders[query * args.slices + slice] = leader;
  args.weights[query * args.slices + slice] = weight;
}

// What the first kernel left for this warp's query. Each lane alone touches the
// slices that it owns.
class Summaries {
 public:
  __device__ explicit Summaries(const ScoreArguments& args)
      : args_(args),
        leaders_(args.leaders + blockIdx.x * args.slices),
        weights_(args.weights + blockIdx.x * args.slices) {}

  // The best token that has not been taken, or 0.
  __device__ Rank Best() const {
    Rank best = 0;
    for (int slice = Lane(); slice < args_.slices; slice += kWarpSize) {
      best = max(best, leaders_[slice]);
    }
    return MaxInWarp(best);
  }

  // The sum of exp(logit - max). Call it before any token is taken.
  __device__ float Weight(float max) const {
    float sum = 0;
    for (int slice = Lane(); slice < args_.slices; slice += kWarpSize) {
      sum += weights_[slice] * WeightBelow(max, LogitOf(leaders_[slice]));
    }
    return SumInWarp(sum);
  }

  __device__ int32_t TakeBest() {
    const Rank best = Best();
    if (best == 0) return args_.no_token;
    const int slice = IdOf(best) / kSliceTokens;
    const Rank next = LeaderOf(args_.logits, args_.rows[blockIdx.x], slice,
                               [&](Rank rank) { return rank < best; });
    if (Lane() == slice % kWarpSize) leaders_[slice] = next;
    return IdOf(best);
  }

 private:
  const ScoreArguments& args_;
  Rank* const leaders_;
  const float* const weights_;
};

__global__ void __launch_bounds__(kWarpSize)
    WriteScoresKernel(const ScoreArguments args) {
  const int query = blockIdx.x;
  const int top_count = args.top_counts[query];

  Summaries summaries(args);
  const float max = LogitOf(summaries.Best());
  const float log_sum = logf(summaries.Weight(max));
  const float* const logits = args.logits.Row(args.rows[query]);
  const auto score = [&](int32_t token) {
    if (token == args.no_token || !isfinite(max)) return NAN;
    return logits[token] - max - log_sum;
  };
  if (Lane() == 0) args.logprobs[query] = score(args.tokens[query]);
  for (int i = 0; i < top_count; ++i) {
    const int32_t token = isfinite(max) ? summaries.TakeBest() : args.no_token;
    if (Lane() != 0) continue;
    args.top_tokens.Row(query)[i] = token;
    args.top_logprobs.Row(query)[i] = score(token);
  }
}

}  // namespace

int64_t ScoreScratchBytes(const ScoreProblem& problem) {
  return int64_t{problem.queries} * SlicesOf(problem.logits) *
         (sizeof(Rank) + sizeof(float));
}

cudaError_t LaunchScoreTokens(const ScoreProblem& problem, std::byte* scratch,
                              cudaStream_t stream) {
  const int queries = problem.queries;
  const int slices = SlicesOf(problem.logits);
  auto* const leaders = reinterpret_cast<Rank*>(scratch);
  const ScoreArguments args = {
      problem, slices, leaders,
      reinterpret_cast<float*>(leaders + queries * slices)};
  const cudaError_t result =
      Launch(SummarizeSlicesKernel,
             {dim3(queries, PartsToCover(slices, kSummaryWarps)),
              kSummaryWarps * kWarpSize},
             stream, args);
  if (result != cudaSuccess) return result;
  return Launch(WriteScoresKernel, {dim3(queries), kWarpSize}, stream, args);
}

}  // namespace lockstep::ops::cuda
