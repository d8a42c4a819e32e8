#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SPARSE_BLOCKS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SPARSE_BLOCKS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "ops/block_sparsity.h"
#include "ops/native/cuda/kernels/heads.h"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// What PoolKeys and SelectBlocks both take.
template <typename Float>
struct PooledBatch {
  const int32_t* query_starts;
  const int32_t* lengths;
  Matrix<const int32_t> page_table;
  BlockSparsity sparsity;
  Float* pooled;
  int kv_heads;
  int head_dim;
};

struct KeyPooling : PooledBatch<float> {
  KvPages<const std::byte> cache;
  int rows;
};

cudaError_t LaunchPoolKeys(const KeyPooling& pooling, cudaStream_t stream);

// The scratch memory in which each head's denominator is summed.
inline constexpr int kDenominatorFloats = 128;

// One turn of SelectBlocks.
struct BlockSelection : PooledBatch<const float> {
  Heads<const float> queries;
  float log2_scale;
  int32_t* kept_lengths;
  Matrix<int32_t> kept_pages;

  int first_row;
  int rows;
  float* denominators;  // [rows][heads][kDenominatorFloats]
  float* scores;        // [rows][kv_heads][most_windows]
  int most_windows;
};

cudaError_t LaunchSelectBlocks(const BlockSelection& selection,
                               cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SPARSE_BLOCKS_H_
