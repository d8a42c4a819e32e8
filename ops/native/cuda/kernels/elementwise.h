#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ELEMENTWISE_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ELEMENTWISE_H_

#include <cuda_runtime_api.h>

#include "ops/native/cuda/kernels/matrix.h"

// The kernels that compute each value by itself. ops/base/ has their contracts.
namespace lockstep::ops::cuda {

// ActivationKind, whose header brings in Abseil.
enum class Curve { kSilu, kGelu, kGeluTanh, kRelu, kSigmoid };

struct ActivationArguments {
  Matrix<const float> x;
  Matrix<const float> multiplier;  // Null if absent.
  Curve curve;
  Matrix<float> out;
};

cudaError_t LaunchActivation(const ActivationArguments& arguments,
                             cudaStream_t stream);

struct AddBiasArguments {
  const float* bias;
  Matrix<float> x;
};

cudaError_t LaunchAddBias(const AddBiasArguments& arguments,
                          cudaStream_t stream);

struct ScaleArguments {
  float factor;
  Matrix<float> x;
};

cudaError_t LaunchScale(const ScaleArguments& arguments, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ELEMENTWISE_H_
