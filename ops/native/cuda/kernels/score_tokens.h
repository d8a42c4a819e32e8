#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SCORE_TOKENS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SCORE_TOKENS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// The arguments of ScoreTokens.
struct ScoreProblem {
  Matrix<const float> logits;
  int queries;
  const int32_t* rows;
  const int32_t* tokens;
  const int32_t* top_counts;
  float* logprobs;
  Matrix<int32_t> top_tokens;
  Matrix<float> top_logprobs;
  int32_t no_token;
};

// What LaunchScoreTokens() needs: for each query, 12 bytes for 256 logits.
int64_t ScoreScratchBytes(const ScoreProblem& problem);

cudaError_t LaunchScoreTokens(const ScoreProblem& problem, std::byte* scratch,
                              cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_SCORE_TOKENS_H_
