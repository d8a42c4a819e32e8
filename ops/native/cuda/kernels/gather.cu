#include <algorithm>

#include "ops/native/cuda/kernels/gather.h"
#include "ops/native/cuda/kernels/launch.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr size_t kStripsPerLaunch = 8;

struct CopyArguments {
  Strip strips[kStripsPerLaunch];
  StripRows rows;
};

template <typename Unit>
constexpr int kWordsIn = sizeof(Unit) / sizeof(uint32_t);

// Only x of a grid can be as long as a batch.
LaunchShape ThreadPerUnit(int64_t rows, int64_t units, size_t strips) {
  return {.blocks = dim3(rows, (units + kThreads - 1) / kThreads, strips),
          .threads = kThreads};
}

template <typename Unit>
__global__ void CopyStripsKernel(CopyArguments arguments) {
  // Indexing by a variable would move the arguments to local memory.
  Strip strip = arguments.strips[0];
#pragma unroll
  for (unsigned i = 1; i < kStripsPerLaunch; ++i) {
    if (i == blockIdx.z) strip = arguments.strips[i];
  }
  const int64_t row = blockIdx.x;
  const int64_t column = (blockIdx.y * kThreads + threadIdx.x) * kWordsIn<Unit>;
  if (column >= strip.width) return;
  *reinterpret_cast<Unit*>(strip.to + row * arguments.rows.to_stride + column) =
      *reinterpret_cast<const Unit*>(strip.from +
                                     row * arguments.rows.from_stride + column);
}

__global__ void ClearForeignRowsKernel(KeyedRows rows) {
  const int64_t row = blockIdx.x;
  const int64_t column = blockIdx.y * kThreads + threadIdx.x;
  const int64_t key = rows.keys[row * rows.key_stride];
  if (column < rows.width && (key < rows.own_begin || key >= rows.own_end)) {
    rows.matrix[row * rows.stride + column] = 0;
  }
}

bool IsMadeOfVectors(const Strip& strip, const StripRows& rows) {
  const auto addresses = reinterpret_cast<uintptr_t>(strip.from) |
                         reinterpret_cast<uintptr_t>(strip.to);
  const int64_t lengths = strip.width | rows.from_stride | rows.to_stride;
  return addresses % sizeof(uint4) == 0 && lengths % kWordsIn<uint4> == 0;
}

}  // namespace

cudaError_t CopyStrips(std::span<const Strip> strips, const StripRows& rows,
                       cudaStream_t stream) {
  for (size_t first = 0; first < strips.size(); first += kStripsPerLaunch) {
    const size_t count = std::min(kStripsPerLaunch, strips.size() - first);
    CopyArguments arguments = {.rows = rows};
    int64_t widest = 0;
    bool vectors = true;
    for (size_t i = 0; i < count; ++i) {
      const Strip& strip = arguments.strips[i] = strips[first + i];
      widest = std::max(widest, strip.width);
      vectors = vectors && IsMadeOfVectors(strip, rows);
    }
    const int64_t units = vectors ? widest / kWordsIn<uint4> : widest;
    const cudaError_t result =
        Launch(vectors ? CopyStripsKernel<uint4> : CopyStripsKernel<uint32_t>,
               ThreadPerUnit(rows.count, units, count), stream, arguments);
    if (result != cudaSuccess) return result;
  }
  return cudaSuccess;
}

cudaError_t ClearForeignRows(const KeyedRows& rows, cudaStream_t stream) {
  return Launch(ClearForeignRowsKernel, ThreadPerUnit(rows.rows, rows.width, 1),
                stream, rows);
}

}  // namespace lockstep::ops::cuda
