#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "ops/native/cuda/kernels/heads.h"

namespace lockstep::ops::cuda {

// The arguments of PagedAttention. No count is 0.
struct AttentionProblem {
  Heads<const float> queries;
  Heads<float> out;
  KvPages<const std::byte> cache;
  const int32_t* query_starts;
  const int32_t* lengths;
  const int32_t* page_table;
  int64_t page_table_stride;
  const int32_t* visible_ends;  // Null if each query sees up to itself.
  const int32_t* kv_head_of;
  int tokens;
  int sequences;
  int most_pages;
  int head_dim;
  int window;        // 0 for none.
  float log2_scale;  // Turns a score into a power of two.
};

// What LaunchF16Attention() needs. It depends on the counts alone.
int64_t F16AttentionScratchBytes(const AttentionProblem& problem);

// The most of that for any number of tokens. `width` is that of KvPages.
int64_t MostAttentionScratchBytes(int sequences, int heads, int width,
                                  int most_pages);

// On tensor cores, for a cache of f16 or int8: queries, softmax weights and
// what the integers stand for are rounded to f16.
cudaError_t LaunchF16Attention(const AttentionProblem& problem,
                               std::byte* scratch, cudaStream_t stream);

// In f32 throughout. It is there for its precision, and is not tuned.
cudaError_t LaunchF32Attention(const AttentionProblem& problem,
                               cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_H_
