#include "ops/native/cuda/kernels/norm.h"
#include "ops/native/cuda/kernels/quad.cuh"
#include "ops/native/cuda/kernels/warp.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kMostThreads = 1024;
// The quads that a thread keeps in registers. Only columns from 8192 on are
// read a second time.
constexpr int kHeldQuads = 2;

// Each call needs its own `partial_sums`, with a place for each warp.
__device__ float SumOverBlock(float4 quad, float* partial_sums) {
  const float sum = SumInWarp((quad.x + quad.y) + (quad.z + quad.w));
  if (Lane() == 0) partial_sums[Warp()] = sum;
  __syncthreads();
  return SumInWarp(Lane() * kWarpSize < blockDim.x ? partial_sums[Lane()] : 0);
}

// x - mean, and zero from `width` on.
__device__ float4 Centered(float4 x, float mean, int column, int width) {
  const auto at = [&](float value, int i) {
    return column + i < width ? value - mean : 0;
  };
  return {at(x.x, 0), at(x.y, 1), at(x.z, 2), at(x.w, 3)};
}

// A block for each head of each row.
__global__ void __launch_bounds__(kMostThreads)
    NormKernel(NormArguments arguments) {
  const int width = arguments.width;
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const bool adds = arguments.residual.data != nullptr;
  const float* const x = arguments.x.At(row, head);
  float* const residual = arguments.residual.At(row, head);
  const int first = threadIdx.x * kQuad;
  const int step = blockDim.x * kQuad;
  const int first_unheld = first + kHeldQuads * step;

  const auto reload_input = [&](int column) {
    return LoadQuad(adds ? residual : x, column, width);
  };

  // A decode step waits for this kernel's latency, so all loads start at once.
  float4 weights[kHeldQuads];
  float4 held[kHeldQuads];
#pragma unroll
  for (int i = 0; i < kHeldQuads; ++i) {
    weights[i] = LoadQuad(arguments.weight, first + i * step, width);
    held[i] = LoadQuad(x, first + i * step, width);
  }
  if (adds) {
    float4 before[kHeldQuads];
#pragma unroll
    for (int i = 0; i < kHeldQuads; ++i) {
      before[i] = LoadQuad(residual, first + i * step, width);
    }
#pragma unroll
    for (int i = 0; i < kHeldQuads; ++i) {
      held[i] = held[i] + before[i];
      StoreQuad(held[i], residual, first + i * step, width);
    }
#pragma unroll 1
    for (int column = first_unheld; column < width; column += step) {
      StoreQuad(LoadQuad(x, column, width) + LoadQuad(residual, column, width),
                residual, column, width);
    }
  }

  const auto mean_of = [&](const auto& term, float* partial_sums) {
    float4 sums = {};
#pragma unroll
    for (int i = 0; i < kHeldQuads; ++i) {
      sums = sums + term(held[i], first + i * step);
    }
#pragma unroll 1
    for (int column = first_unheld; column < width; column += step) {
      sums = sums + term(reload_input(column), column);
    }
    return SumOverBlock(sums, partial_sums) / width;
  };
  float* const shared = DynamicShared<float>();
  const float mean =
      arguments.subtracts_mean
          ? mean_of([](float4 quad, int) { return quad; }, shared + kWarpSize)
          : 0;
  const float variance = mean_of(
      [&](float4 quad, int column) {
        const float4 centered = Centered(quad, mean, column, width);
        return centered * centered;
      },
      shared);
  const float scale = 1 / sqrtf(variance + arguments.epsilon);

  const auto finish = [&](float4 quad, float4 weight, int column) {
    quad = Centered(quad, mean, column, width) *
           float4{scale, scale, scale, scale} * weight;
    if (arguments.bias != nullptr) {
      quad = quad + LoadQuad(arguments.bias, column, width);
    }
    StoreQuad(quad, arguments.out.At(row, head), column, width);
  };
#pragma unroll
  for (int i = 0; i < kHeldQuads; ++i) {
    finish(held[i], weights[i], first + i * step);
  }
#pragma unroll 1
  for (int column = first_unheld; column < width; column += step) {
    finish(reload_input(column), LoadQuad(arguments.weight, column, width),
           column);
  }
}

}  // namespace

cudaError_t LaunchNorm(const NormArguments& arguments, cudaStream_t stream) {
  if (arguments.width == 0) return cudaSuccess;
  const int threads = ThreadsFor(
      PartsToCover(arguments.width, kHeldQuads * kQuad), kMostThreads);
  return Launch(NormKernel,
                {dim3(arguments.rows, arguments.heads), threads,
                 2 * kWarpSize * sizeof(float)},
                stream, arguments);
}

}  // namespace lockstep::ops::cuda
