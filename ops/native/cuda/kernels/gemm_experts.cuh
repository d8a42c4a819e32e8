#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_EXPERTS_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_EXPERTS_CUH_

#include <algorithm>

#include "ops/native/cuda/kernels/gemm.h"
#include "ops/native/cuda/kernels/warp.cuh"

// How a GEMM kernel serves experts. Each expert's rows are cut into tiles, and
// blockIdx.y counts the tiles of all experts. A block finds its own, and then
// runs as for a product of that one tile.
namespace lockstep::ops::cuda {

// Enough however the rows are spread, since the host does not know how.
inline int MostExpertTiles(int rows, int experts, int tile_rows) {
  const int ragged = std::min(rows, experts);
  return ragged + (rows - ragged) / tile_rows;
}

// Narrows `arguments` to the block's tile, or gives false if it has none. The
// operands hold A and W. Whole warps call it.
template <int kRows, typename A, typename W>
__device__ inline bool NarrowToExpertTile(GemmArguments& arguments) {
  const int32_t* const offsets = arguments.expert_offsets;
  if (offsets == nullptr) return true;
  const auto tiles_of = [offsets](int expert) {
    return PartsToCover(offsets[expert + 1] - offsets[expert], kRows);
  };
  // Each lane counts the tiles of a run of experts.
  const int run = PartsToCover(arguments.experts, kWarpSize);
  int expert = Lane() * run;
  const int end = min(expert + run, arguments.experts);
  int own = 0;
#pragma unroll 4
  for (int i = expert; i < end; ++i) own += tiles_of(i);
  int through = own;
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int before = __shfl_up_sync(kAllLanes, through, distance);
    if (Lane() >= distance) through += before;
  }
  int tile = static_cast<int>(blockIdx.y) - (through - own);
  const bool in_run = tile >= 0 && tile < own;
#pragma unroll 1
  while (in_run && tile >= tiles_of(expert)) tile -= tiles_of(expert++);
  expert = MaxInWarp(in_run ? expert : -1);
  if (expert < 0) return false;

  const int first = offsets[expert] + MaxInWarp(in_run ? tile : 0) * kRows;
  Matrix<const void>& weights = arguments.weights;
  weights.data = weights.As<const W>().Row(int64_t{expert} * weights.rows);
  arguments.a.data = arguments.a.As<const A>().Row(first);
  arguments.out.data = arguments.out.Row(first);
  arguments.a.rows = min(kRows, offsets[expert + 1] - first);
  arguments.out.rows = arguments.a.rows;
  return true;
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_EXPERTS_CUH_
