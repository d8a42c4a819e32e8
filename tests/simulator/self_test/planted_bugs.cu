// Each kernel has two warps, and a thread for each value. Most of the races
// give the right result in the order in which the simulator runs the warps.

#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/ptx.cuh"
#include "tests/simulator/self_test/planted_bugs.h"

namespace lockstep::simulator {
namespace {

using ops::cuda::AwaitCopies;
using ops::cuda::CommitCopies;
using ops::cuda::CopyAsync;
using ops::cuda::kAllLanes;
using ops::cuda::kWarpSize;

constexpr int kLast = kReversedValues - 1;

__device__ int Own() { return threadIdx.x; }
__device__ int Mirror() { return kLast - threadIdx.x; }
__device__ bool InFirstWarp() { return threadIdx.x < kWarpSize; }
__device__ int* Stage() { return ops::cuda::DynamicShared<int>(); }

// One warp does the work of both.
__device__ void ReverseAlone(const int* from, int* to) {
  to[Own()] = from[Mirror()];
  to[Mirror()] = from[Own()];
}

// The first warp starts to copy one half of `in` to the stage.
__device__ void StartHalf(const int* in, int half) {
  const int first = half * kWarpSize + Own() * 4;
  if (Own() < kWarpSize / 4) CopyAsync(Stage() + first, in + first);
}

__global__ void GlobalReadOverrun(const int* in, int* out, bool bug) {
  out[Own()] = in[Mirror() + bug];
}

__global__ void GlobalReadUnderrun(const int* in, int* out, bool bug) {
  out[Own()] = in[Mirror() - bug];
}

__global__ void GlobalWriteOverrun(const int* in, int* out, bool bug) {
  out[Own() + bug] = in[Mirror()];
}

__global__ void StaticSharedOverrun(const int* in, int* out, bool bug) {
  __shared__ int first[kReversedValues];
  __shared__ int neighbour[kReversedValues];
  first[Own()] = neighbour[Own()] = in[Own()];
  __syncthreads();
  out[Own()] = min(first[Mirror() + bug], neighbour[Mirror()]);
}

__global__ void DynamicSharedOverrun(const int* in, int* out, bool bug) {
  Stage()[Own() + bug] = in[Own()];
  __syncthreads();
  out[Own()] = Stage()[Mirror()];
}

__global__ void MisalignedStore(const int* in, int* out, bool bug) {
  if (!InFirstWarp()) return;
  const int first = 2 * Own();
  *reinterpret_cast<int2*>(out + first + bug) = {in[kLast - first],
                                                 in[kLast - first - 1]};
}

__global__ void NoBarrierAfterWrite(const int* in, int* out, bool bug) {
  if (InFirstWarp()) ReverseAlone(in, Stage());
  if (!bug) __syncthreads();
  out[Own()] = Stage()[Own()];
}

__global__ void NoBarrierAfterGlobalWrite(const int* in, int* out, bool bug) {
  if (InFirstWarp()) ReverseAlone(in, out);
  if (!bug) __syncthreads();
  out[Own()] = max(out[Own()], in[Mirror()]);
}

__global__ void NoBarrierBeforeReuse(const int* in, int* out, bool bug) {
  Stage()[Own()] = in[Own()];
  __syncthreads();
  if (InFirstWarp()) ReverseAlone(Stage(), out);
  if (!bug) __syncthreads();
  if (!InFirstWarp()) Stage()[Own()] = 0;
}

__global__ void NoBarrierAfterBroadcast(const int* in, int* out, bool bug) {
  if (Own() == kLast) *Stage() = 0;
  __syncthreads();
  if (InFirstWarp()) ReverseAlone(in, out + *Stage());
  if (!bug) __syncthreads();
  if (Own() == kLast) *Stage() = 1;
}

__global__ void NoBarrierBeforeRefill(const int* in, int* out, bool bug) {
  Stage()[Own()] = in[Own()];
  __syncthreads();
  uint32_t fragments[4];
  if (InFirstWarp())
    ops::cuda::LoadMatrices(Stage() + Own() / 2 * 4, fragments);
  if (!bug) __syncthreads();
  if (Own() == kLast) CopyAsync(Stage(), in);
  CommitCopies();
  AwaitCopies<0>();
  out[Own()] = in[Mirror()];
}

__global__ void NoWarpBarrier(const int* in, int* out, bool bug) {
  Stage()[Own()] = in[Own() ^ kWarpSize];
  if (!bug) __syncwarp();
  out[Own()] = Stage()[Own() ^ (kWarpSize - 1)];
}

__global__ void BlocksOverlap(const int* in, int* out, bool bug) {
  if (bug && blockIdx.x == 0) out[Own()] = 0;
  if (blockIdx.x == 1) out[Own()] = in[Mirror()];
}

__global__ void BlockWaitsForAnother(const int* in, int* out, bool bug) {
  if (blockIdx.x == 1) {
    out[Own()] = in[Mirror()];
  } else if (bug && Own() == 0) {
    while (*static_cast<volatile int*>(out) < 0) {
    }
  }
}

__global__ void DivergentShuffle(const int* in, int* out, bool bug) {
  int value = in[Own() ^ kWarpSize];
  if (!bug || Own() % 2 == 0) {
    value = __shfl_xor_sync(kAllLanes, value, kWarpSize - 1);
  }
  out[Own()] = value;
}

__global__ void DivergentBarrier(const int* in, int* out, bool bug) {
  // The two spellings keep the compiler from making one barrier of them.
  if (bug && InFirstWarp()) {
    asm volatile("barrier.sync.aligned 0;" ::: "memory");
  } else {
    __syncthreads();
  }
  out[Own()] = in[Mirror()];
}

__global__ void NoCopyWait(const int* in, int* out, bool bug) {
  StartHalf(in, 0);
  StartHalf(in, 1);
  CommitCopies();
  if (!bug) AwaitCopies<0>();
  __syncthreads();
  out[Own()] = Stage()[Mirror()];
}

__global__ void NoCopyCommit(const int* in, int* out, bool bug) {
  StartHalf(in, 0);
  StartHalf(in, 1);
  if (!bug) CommitCopies();
  AwaitCopies<0>();
  __syncthreads();
  out[Own()] = Stage()[Mirror()];
}

__global__ void CopyWaitTooShort(const int* in, int* out, bool bug) {
  StartHalf(in, 0);
  CommitCopies();
  StartHalf(in, 1);
  CommitCopies();
  if (bug) {
    AwaitCopies<2>();
  } else {
    AwaitCopies<1>();
  }
  __syncthreads();
  if (InFirstWarp()) out[Mirror()] = Stage()[Own()];
  AwaitCopies<0>();
  __syncthreads();
  if (!InFirstWarp()) out[Mirror()] = Stage()[Own()];
}

__global__ void NoBarrierAfterCopyWait(const int* in, int* out, bool bug) {
  StartHalf(in, 0);
  StartHalf(in, 1);
  CommitCopies();
  AwaitCopies<0>();
  if (!bug) __syncthreads();
  if (!InFirstWarp()) ReverseAlone(Stage(), out);
}

}  // namespace

cudaError_t PlantedBug::Launch(const int* in, int* out, bool with_bug) const {
  void* arguments[] = {&in, &out, &with_bug};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks,
                          kReversedValues, arguments,
                          kReversedValues * sizeof(int), cudaStreamLegacy);
}

#define NAMED(kernel) #kernel, kernel

std::vector<PlantedBug> PlantedBugs() {
  constexpr cudaError_t kAddress = cudaErrorIllegalAddress;
  constexpr cudaError_t kRace = cudaErrorLaunchFailure;
  constexpr cudaError_t kDivergence = cudaErrorIllegalInstruction;
  constexpr const char* kPastTheEnd = "at offset 256 of one of 256 bytes";
  constexpr const char* kOutsideShared = "outside the block's shared memory";
  constexpr const char* kAfterWrite = "races with a write by another warp";
  constexpr const char* kAfterRead = "races with a read by another warp";
  constexpr const char* kPending = "a cp.async before its wait";
  return {
      {NAMED(GlobalReadOverrun), kAddress, kPastTheEnd},
      {NAMED(GlobalReadUnderrun), kAddress, "outside every allocation"},
      {NAMED(GlobalWriteOverrun), kAddress, kPastTheEnd},
      {NAMED(StaticSharedOverrun), kAddress, kOutsideShared},
      {NAMED(DynamicSharedOverrun), kAddress, kOutsideShared},
      {NAMED(MisalignedStore), cudaErrorMisalignedAddress, "is misaligned"},
      {NAMED(NoBarrierAfterWrite), kRace, "shared memory races with a write"},
      {NAMED(NoBarrierAfterGlobalWrite), kRace, "global memory races with a"},
      {NAMED(NoBarrierBeforeReuse), kRace, kAfterRead},
      {NAMED(NoBarrierAfterBroadcast), kRace, kAfterRead},
      {NAMED(NoBarrierBeforeRefill), kRace, kAfterRead},
      {NAMED(NoWarpBarrier), kRace, "races with a write by another lane"},
      {NAMED(BlocksOverlap), kRace, "races with a write by another block", 2},
      {NAMED(BlockWaitsForAnother), cudaErrorLaunchTimeout, "does not end", 2},
      {NAMED(DivergentShuffle), kDivergence, "the warp diverges"},
      {NAMED(DivergentBarrier), kDivergence, "the block diverges"},
      {NAMED(NoCopyWait), kRace, kPending},
      {NAMED(NoCopyCommit), kRace, kPending},
      {NAMED(CopyWaitTooShort), kRace, kPending},
      {NAMED(NoBarrierAfterCopyWait), kRace, kAfterWrite},
  };
}

}  // namespace lockstep::simulator
