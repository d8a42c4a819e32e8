#include "ops/native/cuda/kernels/patches.h"
#include "ops/native/cuda/kernels/quad.cuh"

namespace lockstep::ops::cuda {
namespace {

__device__ float PatchValue(const CutPatchesArguments& arguments, int patch,
                            int column) {
  const auto& [pixels, side, scales, offsets, out] = arguments;
  if (column >= out.columns) return 0;
  const int across = pixels.columns / side;
  const int channel = column / (side * side);
  const uint32_t pixel =
      pixels.Row(patch / across * side +
                 column / side % side)[patch % across * side + column % side];
  return fmaf(static_cast<float>(pixel >> (8 * channel) & 0xFF),
              scales[channel], offsets[channel]);
}

__global__ void CutPatchesKernel(CutPatchesArguments arguments) {
  const int patch = OwnRow();
  const int column = OwnColumn();
  StoreQuad(float4{PatchValue(arguments, patch, column),
                   PatchValue(arguments, patch, column + 1),
                   PatchValue(arguments, patch, column + 2),
                   PatchValue(arguments, patch, column + 3)},
            arguments.out.Row(patch), column, arguments.out.columns);
}

__global__ void AveragePoolKernel(AveragePoolArguments arguments) {
  const auto& [x, across, side, out] = arguments;
  const int square = OwnRow();
  const int column = OwnColumn();
  if (column >= x.columns) return;
  const int squares_across = across / side;
  const int corner =
      (square / squares_across * across + square % squares_across) * side;
  float4 sum = {0, 0, 0, 0};
  for (int down = 0; down < side; ++down) {
    for (int right = 0; right < side; ++right) {
      sum = sum +
            LoadQuad(x.Row(corner + down * across + right), column, x.columns);
    }
  }
  const float share = 1 / static_cast<float>(side * side);
  StoreQuad(sum * float4{share, share, share, share}, out.Row(square), column,
            x.columns);
}

}  // namespace

cudaError_t LaunchCutPatches(const CutPatchesArguments& arguments,
                             cudaStream_t stream) {
  return Launch(CutPatchesKernel,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

cudaError_t LaunchAveragePool(const AveragePoolArguments& arguments,
                              cudaStream_t stream) {
  return Launch(AveragePoolKernel,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

}  // namespace lockstep::ops::cuda
