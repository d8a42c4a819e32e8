#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUANTIZE_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUANTIZE_H_

#include <cuda_runtime_api.h>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/copies.h"

// PackWeights and Embedding for quantized weights, whose matrices are as
// WeightsOf() gives them.
namespace lockstep::ops::cuda {

// A block holds one group of each of a panel's outputs.
inline constexpr int kBlockOutputs = 32;
inline constexpr int kBlockInputs = 32;

cudaError_t LaunchQuantize(DType format, const PackWeightsArguments& arguments,
                           cudaStream_t stream);

cudaError_t LaunchQuantizedEmbedding(const EmbeddingArguments& arguments,
                                     cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_QUANTIZE_H_
