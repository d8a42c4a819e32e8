#include <climits>
#include <cmath>
#include <numbers>

#include "ops/native/cuda/kernels/experts.h"
#include "ops/native/cuda/kernels/quad.cuh"
#include "ops/native/cuda/kernels/warp.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kWarps = 4;

LaunchShape WarpPerItem(int items) {
  return {dim3(PartsToCover(items, kWarps)), kWarps * kWarpSize};
}

__device__ int OwnItem() { return blockIdx.x * kWarps + Warp(); }

struct Choice {
  __device__ bool Beats(Choice other) const {
    return rank > other.rank || (rank == other.rank && expert < other.expert);
  }

  float rank;
  int expert;
};

// The best of the experts that `previous` beats, in every lane.
__device__ Choice NextChoice(const float* logits, int experts,
                             Choice previous) {
  Choice best = {-INFINITY, INT_MAX};
#pragma unroll 1
  for (int expert = Lane(); expert < experts; expert += kWarpSize) {
    // The larger of NaN and a number is the number.
    const Choice choice = {fmaxf(logits[expert], -INFINITY), expert};
    if (previous.Beats(choice) && choice.Beats(best)) best = choice;
  }
  const float rank = MaxInWarp(best.rank);
  return {rank, -MaxInWarp(best.rank == rank ? -best.expert : -INT_MAX)};
}

// A warp for each token. Lane i keeps choice i.
__global__ void RouteKernel(RouteArguments arguments) {
  const auto& [logits, renormalize, chosen, weights] = arguments;
  const int token = OwnItem();
  if (token >= logits.rows) return;
  const float* const row = logits.Row(token);
  Choice own = {-INFINITY, 0};
  Choice last = {INFINITY, -1};
#pragma unroll 1
  for (int i = 0; i < chosen.columns; ++i) {
    last = NextChoice(row, logits.columns, last);
    if (i == Lane()) own = last;
  }

  const float best = MaxInWarp(own.rank);
  const auto mass = [best](float logit) {
    return FastExp2((logit - best) * std::numbers::log2e_v<float>);
  };
  float all = 0;
#pragma unroll 1
  for (int expert = Lane(); expert < logits.columns; expert += kWarpSize) {
    all += mass(row[expert]);
  }
  all = SumInWarp(all);
  const float of_chosen = SumInWarp(mass(own.rank));
  if (Lane() >= chosen.columns) return;
  chosen.Row(token)[Lane()] = own.expert;
  weights.Row(token)[Lane()] =
      mass(own.rank) / (renormalize && !isnan(all) ? of_chosen : all);
}

// A warp for each offset. It counts the choices before its expert's, and then
// places those, so no warp needs another.
__global__ void GroupKernel(GroupArguments arguments) {
  const int expert = OwnItem();
  if (expert > arguments.experts) return;
  const int32_t* const chosen = arguments.chosen.data;
  const int count = arguments.chosen.rows * arguments.chosen.columns;
  int next = CountInWarp(count, [&](int i) { return chosen[i] < expert; });
  if (Lane() == 0) arguments.offsets[expert] = next;
#pragma unroll 1
  for (int first = 0; first < count; first += kWarpSize) {
    const int choice = first + Lane();
    const bool is_own = choice < count && chosen[choice] == expert;
    const unsigned lanes = __ballot_sync(kAllLanes, is_own);
    if (is_own) {
      const int place = next + __popc(lanes & ((1U << Lane()) - 1));
      arguments.places[choice] = place;
      arguments.tokens[place] = choice / arguments.chosen.columns;
    }
    next += __popc(lanes);
  }
}

__global__ void CombineKernel(CombineArguments arguments) {
  const Matrix<float>& out = arguments.out;
  const int token = OwnRow();
  const int column = OwnColumn();
  if (column >= out.columns) return;
  float4 sum = {0, 0, 0, 0};
  const auto add = [&](const float* term, float weight) {
    sum = sum + LoadQuad(term, column, out.columns) *
                    float4{weight, weight, weight, weight};
  };
  for (int i = 0; i < arguments.places.columns; ++i) {
    add(arguments.terms.Row(arguments.places.Row(token)[i]),
        arguments.weights.Row(token)[i]);
  }
  if (arguments.shared.data != nullptr) {
    add(arguments.shared.Row(token), *arguments.shared_weights.Row(token));
  }
  StoreQuad(sum, out.Row(token), column, out.columns);
}

}  // namespace

cudaError_t LaunchRoute(const RouteArguments& arguments, cudaStream_t stream) {
  return Launch(RouteKernel, WarpPerItem(arguments.logits.rows), stream,
                arguments);
}

cudaError_t LaunchGroup(const GroupArguments& arguments, cudaStream_t stream) {
  return Launch(GroupKernel, WarpPerItem(arguments.experts + 1), stream,
                arguments);
}

cudaError_t LaunchCombine(const CombineArguments& arguments,
                          cudaStream_t stream) {
  return Launch(CombineKernel,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

}  // namespace lockstep::ops::cuda
