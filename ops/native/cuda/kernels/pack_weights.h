#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PACK_WEIGHTS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PACK_WEIGHTS_H_

#include <cuda_runtime_api.h>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

struct PackWeightsArguments {
  DType dtype;  // Of `weights`.
  Matrix<const void> weights;
  Matrix<void> packed;  // As WeightsOf() gives it.
};

// `packed` is of the type `format`, which is quantized or that of `weights`.
cudaError_t LaunchPackWeights(DType format,
                              const PackWeightsArguments& arguments,
                              cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PACK_WEIGHTS_H_
