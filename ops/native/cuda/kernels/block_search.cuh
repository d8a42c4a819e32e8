#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_BLOCK_SEARCH_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_BLOCK_SEARCH_CUH_

#include <cstdint>

#include "ops/native/cuda/kernels/warp.cuh"

// Searches by integer weight, so that no order of summing changes a result. All
// threads of a block make each call and get the same answer. Their number is a
// power of two.
namespace lockstep::ops::cuda {

inline constexpr int kMostBlockThreads = 1024;

__device__ inline int WarpsInBlock() { return blockDim.x / kWarpSize; }

// Gives lane w the `value` of the last lane of warp w, or 0 if there is none.
__device__ inline uint64_t ShareBetweenWarps(uint64_t value) {
  __shared__ uint64_t values[kMostBlockThreads / kWarpSize];
  __syncthreads();
  if (Lane() == kWarpSize - 1) values[Warp()] = value;
  __syncthreads();
  return Lane() < WarpsInBlock() ? values[Lane()] : 0;
}

// The sum over this lane and those before it.
__device__ inline uint64_t ScanInWarp(uint64_t value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const uint64_t earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (Lane() >= distance) value += earlier;
  }
  return value;
}

struct Place {
  int index;        // -1 if the point lies past all items.
  uint64_t offset;  // Of the point, from where that item starts.
};

// Lays `count` items end to end, each as long as `weigh` says, and finds the
// one at `point`.
template <typename Weigh>
__device__ inline Place Locate(int count, uint64_t point, const Weigh& weigh) {
  __shared__ Place found;
  for (int first = 0; first < count; first += blockDim.x) {
    const int index = first + threadIdx.x;
    const uint64_t weight = index < count ? weigh(index) : 0;
    const uint64_t end_in_warp = ScanInWarp(weight);
    const uint64_t warp_weight = ShareBetweenWarps(end_in_warp);
    const uint64_t warp_end = ScanInWarp(warp_weight);
    const uint64_t total = __shfl_sync(kAllLanes, warp_end, kWarpSize - 1);
    if (point < total) {
      const uint64_t start =
          __shfl_sync(kAllLanes, warp_end - warp_weight, Warp()) + end_in_warp -
          weight;
      if (start <= point && point < start + weight) {
        found = {index, point - start};
      }
      __syncthreads();
      return found;
    }
    point -= total;
  }
  return {-1, point};
}

// A bin for each thread of the block.
struct Histogram {
  __device__ void Clear() {
    __syncthreads();
    counts[threadIdx.x] = low_weights[threadIdx.x] = 0;
    high_weights[threadIdx.x] = 0;
    __syncthreads();
  }

  // Shared memory adds 32 bits in one step, but 64 only in a loop of retries.
  __device__ void Add(int bin, uint64_t weight) {
    atomicAdd(&counts[bin], 1);
    const auto low = static_cast<uint32_t>(weight);
    const uint64_t sum = weight + atomicAdd(&low_weights[bin], low);
    if (sum >> 32 != 0) atomicAdd(&high_weights[bin], sum >> 32);
  }

  __device__ uint64_t WeightOf(int bin) const {
    return uint64_t{high_weights[bin]} << 32 | low_weights[bin];
  }

  uint32_t counts[kMostBlockThreads];
  uint32_t low_weights[kMostBlockThreads];
  uint32_t high_weights[kMostBlockThreads];
};

// Takes items from the highest key down until they weigh `needed`, which is
// positive. Gives a key that parts those from the rest, or `lowest` if the
// items from there to `highest` are too light.
//
// `for_each(lowest, highest, visit)` has some thread call `visit(key)` for each
// item in that range. No two have the same key.
template <typename ForEach, typename Weigh>
__device__ inline uint64_t FindCut(uint64_t lowest, uint64_t highest,
                                   uint64_t needed, const ForEach& for_each,
                                   const Weigh& weigh, Histogram& histogram) {
  const int bin_bits = 31 - __clz(static_cast<int>(blockDim.x));
  for (uint64_t point = needed - 1;;) {
    const int shift = max(64 - __clzll(highest - lowest) - bin_bits, 0);
    histogram.Clear();
    for_each(lowest, highest, [&](uint64_t key) {
      histogram.Add(static_cast<int>((highest - key) >> shift), weigh(key));
    });
    __syncthreads();
    const Place place = Locate(
        blockDim.x, point, [&](int bin) { return histogram.WeightOf(bin); });
    if (place.index < 0) return lowest;
    highest -= static_cast<uint64_t>(place.index) << shift;
    lowest = highest - min(highest - lowest, (uint64_t{1} << shift) - 1);
    if (histogram.counts[place.index] == 1) return lowest;
    point = place.offset;
  }
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_BLOCK_SEARCH_CUH_
