#include <numbers>

#include "ops/native/cuda/kernels/elementwise.h"
#include "ops/native/cuda/kernels/quad.cuh"

namespace lockstep::ops::cuda {
namespace {

// x * sigmoid(z)
__device__ float TimesSigmoid(float x, float z) {
  return x / (1 + FastExp2(-std::numbers::log2e_v<float> * z));
}

__device__ float Apply(Curve curve, float x) {
  if (curve == Curve::kSilu) return TimesSigmoid(x, x);
  if (curve == Curve::kSigmoid) return TimesSigmoid(1, x);
  if (curve == Curve::kGelu) {
    return 0.5F * x * (1 + erff(x * 0.70710678F));
  }
  if (curve == Curve::kGeluTanh) {
    // (1 + tanh(z)) / 2 is sigmoid(2z).
    return TimesSigmoid(x, 1.5957691216F * x * fmaf(x * x, 0.044715F, 1));
  }
  return x < 0 ? 0 : x;
}

__global__ void ActivationKernel(ActivationArguments arguments) {
  const auto& [x, multiplier, curve, out] = arguments;
  const int row = OwnRow();
  const int column = OwnColumn();
  if (column >= x.columns) return;
  const float4 in = LoadQuad(x.Row(row), column, x.columns);
  const float4 factor = multiplier.data != nullptr
                            ? LoadQuad(multiplier.Row(row), column, x.columns)
                            : float4{1, 1, 1, 1};
  const float4 activated = {Apply(curve, in.x), Apply(curve, in.y),
                            Apply(curve, in.z), Apply(curve, in.w)};
  StoreQuad(activated * factor, out.Row(row), column, x.columns);
}

__global__ void AddBiasKernel(AddBiasArguments arguments) {
  const auto& [bias, x] = arguments;
  float* const row = x.Row(OwnRow());
  const int column = OwnColumn();
  StoreQuad(
      LoadQuad(row, column, x.columns) + LoadQuad(bias, column, x.columns), row,
      column, x.columns);
}

__global__ void ScaleKernel(ScaleArguments arguments) {
  const auto& [factor, x] = arguments;
  float* const row = x.Row(OwnRow());
  const int column = OwnColumn();
  StoreQuad(
      LoadQuad(row, column, x.columns) * float4{factor, factor, factor, factor},
      row, column, x.columns);
}

}  // namespace

cudaError_t LaunchActivation(const ActivationArguments& arguments,
                             cudaStream_t stream) {
  return Launch(ActivationKernel,
                ThreadPerQuad(arguments.x.rows, arguments.x.columns), stream,
                arguments);
}

cudaError_t LaunchAddBias(const AddBiasArguments& arguments,
                          cudaStream_t stream) {
  return Launch(AddBiasKernel,
                ThreadPerQuad(arguments.x.rows, arguments.x.columns), stream,
                arguments);
}

cudaError_t LaunchScale(const ScaleArguments& arguments, cudaStream_t stream) {
  return Launch(ScaleKernel,
                ThreadPerQuad(arguments.x.rows, arguments.x.columns), stream,
                arguments);
}

}  // namespace lockstep::ops::cuda
