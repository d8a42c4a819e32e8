#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_H_

#include <cuda_runtime_api.h>

#include "ops/dtype.h"
#include "ops/native/cuda/kernels/matrix.h"

// The kernels of Gemm. A block computes a tile of kRows rows by kOutputs
// outputs, and every launcher takes matrices of any size.
//
// No sum is ever split. With 16-bit weights an output is one chain of
// mma.m16n8k16 from zero, over the padded inputs in their order, so all tiles
// give the same bits. With f32 weights it is one chain of fmaf. With quantized
// ones, two mma from zero sum a group, and one chain of fmaf scales and adds
// the groups in their order.
namespace lockstep::ops::cuda {

// The padded rows of weights are a multiple of this long.
inline constexpr int kGemmInputMultiple = 64;

struct GemmArguments {
  DType dtype;  // Of the weights.
  // The rows of both operands are 16-byte aligned and a multiple of 16 bytes
  // long. Those of `a` may lack the padding if it holds f32. For quantized
  // weights, see WeightsOf().
  Matrix<const void> a;
  Matrix<const void> weights;
  Matrix<float> out;

  // For ExpertGemm, and otherwise null. Expert e multiplies the rows from
  // expert_offsets[e] on. `weights` is the first expert's, and the rest follow.
  const int32_t* expert_offsets = nullptr;
  int experts = 1;

  // The rows that a tile should hold. Experts are never chosen evenly, so it is
  // twice their average.
  int RowsToFit() const {
    if (expert_offsets == nullptr) return out.rows;
    return PartsToCover(2 * out.rows, experts);
  }
};

// A tile of this many rows reads f32 activations and rounds them itself,
// which saves a decode step a launch. The other tiles read what LaunchNarrow()
// wrote.
inline constexpr int kRoundingTileRows = 8;

// For 16-bit weights that are read about once, so that memory sets the pace.
template <int kRows, int kOutputs>
cudaError_t LaunchSkinnyGemm(const GemmArguments& arguments,
                             cudaStream_t stream);

// Taller tiles have no registers to spare for finding an expert's rows.
inline constexpr int kMostExpertTileRows = 64;

// For 16-bit weights and so many rows that the tensor cores set the pace.
template <int kRows, int kOutputs>
cudaError_t LaunchTallGemm(const GemmArguments& arguments, cudaStream_t stream);

// For quantized weights, and activations that are multiplied as bf16.
template <int kRows, int kOutputs>
cudaError_t LaunchQuantizedGemm(const GemmArguments& arguments,
                                cudaStream_t stream);

// For f32 weights and activations.
cudaError_t LaunchF32Gemm(const GemmArguments& arguments, cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_GEMM_H_
