#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_TOKEN_RANKS_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_TOKEN_RANKS_CUH_

#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"
#include "ops/native/cuda/kernels/warp.cuh"

// How kernels rank a row of logits, which warps read in slices.
namespace lockstep::ops::cuda {

inline constexpr int kTokensPerLane = 8;
inline constexpr int kSliceTokens = kTokensPerLane * kWarpSize;

// Orders tokens as Sample ranks them, the best highest. NaN beats all, and no
// token has 0.
using Rank = uint64_t;

inline constexpr uint32_t kSignBit = 0x80000000;

__device__ inline Rank RankOf(float logit, uint32_t id) {
  // The sum turns -0 into 0.
  const uint32_t bits = isnan(logit) ? ~kSignBit : __float_as_uint(logit + 0);
  const uint32_t ordered = bits & kSignBit ? ~bits : bits | kSignBit;
  return Rank{ordered} << 32 | ~id;
}

__device__ inline float LogitOf(Rank rank) {
  const auto ordered = static_cast<uint32_t>(rank >> 32);
  return __uint_as_float(ordered & kSignBit ? ordered ^ kSignBit : ~ordered);
}

__device__ inline int32_t IdOf(Rank rank) {
  return static_cast<int32_t>(~rank);
}

constexpr int SlicesOf(const Matrix<const float>& logits) {
  return PartsToCover(logits.columns, kSliceTokens);
}

// Calls `visit` with the ranks of this lane's tokens in `slice`.
template <typename Visit>
__device__ inline void ForEachInSlice(const Matrix<const float>& all_logits,
                                      int row, int slice, const Visit& visit) {
  const int first = slice * kSliceTokens + Lane();
  const float* const own = all_logits.Row(row) + first;
  const int left = all_logits.columns - first;
  float logits[kTokensPerLane];
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    logits[i] = i * kWarpSize < left ? own[i * kWarpSize] : 0;
  }
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    if (i * kWarpSize < left) visit(RankOf(logits[i], first + i * kWarpSize));
  }
}

// The best token of `slice` that passes `test`, or 0. A whole warp calls.
template <typename Test>
__device__ inline Rank LeaderOf(const Matrix<const float>& logits, int row,
                                int slice, const Test& test) {
  Rank leader = 0;
  ForEachInSlice(logits, row, slice, [&](Rank rank) {
    if (test(rank)) leader = max(leader, rank);
  });
  return MaxInWarp(leader);
}

__device__ inline Rank LeaderOf(const Matrix<const float>& logits, int row,
                                int slice) {
  return LeaderOf(logits, row, slice, [](Rank) { return true; });
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_TOKEN_RANKS_CUH_
