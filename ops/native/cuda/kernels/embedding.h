#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_EMBEDDING_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_EMBEDDING_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

struct EmbeddingArguments {
  const int32_t* ids;
  DType dtype;
  Matrix<const void> table;  // As WeightsOf() gives it.
  int64_t first_id;
  int64_t end_id;
  Matrix<float> out;
};

cudaError_t LaunchEmbedding(const EmbeddingArguments& arguments,
                            cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_EMBEDDING_H_
