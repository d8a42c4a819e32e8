#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_WARP_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_WARP_CUH_

#include "ops/native/cuda/kernels/ptx.cuh"

namespace lockstep::ops::cuda {

__device__ inline int Lane() { return threadIdx.x % kWarpSize; }
__device__ inline int Warp() { return threadIdx.x / kWarpSize; }

// A whole warp makes each of these calls, and its lanes all get the same bits.

template <typename T>
__device__ inline T SumInWarp(T value) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

template <typename T>
__device__ inline T MaxInWarp(T value) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// How many indices below `count` pass `test`.
template <typename Test>
__device__ inline int CountInWarp(int count, const Test& test) {
  int passed = 0;
#pragma unroll 1
  for (int first = 0; first < count; first += kWarpSize) {
    const int index = first + Lane();
    passed += __popc(__ballot_sync(kAllLanes, index < count && test(index)));
  }
  return passed;
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_WARP_CUH_
