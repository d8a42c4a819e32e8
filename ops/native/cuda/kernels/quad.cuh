#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUAD_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUAD_CUH_

#include <cstdint>

#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/matrix.h"
#include "ops/native/cuda/kernels/ptx.cuh"

// Row kernels give each thread quads: four neighbouring columns. Alignment
// decides how a quad is moved, but never which thread has which column.
namespace lockstep::ops::cuda {

inline constexpr int kQuad = 4;

// Whole warps for `items`, but no more than `limit` threads.
constexpr int ThreadsFor(int items, int limit) {
  return items < limit ? PartsToCover(items, kWarpSize) * kWarpSize : limit;
}

// A thread for each quad of a matrix.
inline LaunchShape ThreadPerQuad(int rows, int columns) {
  constexpr int kMostThreads = 256;
  const int quads = PartsToCover(columns, kQuad);
  return {dim3(rows, PartsToCover(quads, kMostThreads)),
          ThreadsFor(quads, kMostThreads)};
}

// Where this thread's quad starts under ThreadPerQuad(). The column may lie
// past the row's end.
__device__ inline int OwnRow() { return blockIdx.x; }
__device__ inline int OwnColumn() {
  return (blockIdx.y * blockDim.x + threadIdx.x) * kQuad;
}

__device__ inline bool IsWholeVector(const void* quad, int column, int width) {
  return column + kQuad <= width &&
         reinterpret_cast<uintptr_t>(quad) % sizeof(float4) == 0;
}

// Columns from `width` on read as zero.
__device__ inline float4 LoadQuad(const float* row, int column, int width) {
  const float* const quad = row + column;
  if (IsWholeVector(quad, column, width)) {
    return *reinterpret_cast<const float4*>(quad);
  }
  const auto at = [&](int i) { return column + i < width ? quad[i] : 0.0F; };
  return {at(0), at(1), at(2), at(3)};
}

// Columns from `width` on are left alone.
__device__ inline void StoreQuad(float4 values, float* row, int column,
                                 int width) {
  float* const quad = row + column;
  if (IsWholeVector(quad, column, width)) {
    *reinterpret_cast<float4*>(quad) = values;
    return;
  }
  if (column < width) quad[0] = values.x;
  if (column + 1 < width) quad[1] = values.y;
  if (column + 2 < width) quad[2] = values.z;
  if (column + 3 < width) quad[3] = values.w;
}

__device__ inline float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

__device__ inline float4 operator*(float4 a, float4 b) {
  return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUAD_CUH_
