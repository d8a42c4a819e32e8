#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_BLOCK_SHAPE_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_BLOCK_SHAPE_H_

namespace lockstep::ops::cuda {

// A block of quantized weights holds one group of each of a panel's outputs.
inline constexpr int kBlockOutputs = 32;
inline constexpr int kBlockInputs = 32;

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_BLOCK_SHAPE_H_
