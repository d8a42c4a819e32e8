#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ROPE_ANGLES_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ROPE_ANGLES_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// The arguments of RopeAngles.
struct AngleRows {
  const int32_t* positions;
  const float* frequencies;
  float scale;
  Matrix<float> out;
};

cudaError_t LaunchRopeAngles(const AngleRows& rows, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ROPE_ANGLES_H_
