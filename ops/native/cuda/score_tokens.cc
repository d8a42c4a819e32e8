#include "ops/base/score_tokens.h"

#include "ops/native/cuda/kernels/score_tokens.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<ScoreTokens, DeviceType::kCuda, kTunedSlot> final
    : public ScoreTokens {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const ScoreQueries& queries, const ScoreRows& out) override {
    const cuda::ScoreProblem problem = {
        .logits = cuda::MatrixOf<const float>(logits),
        .queries = static_cast<int>(queries.rows.size(0)),
        .rows = queries.rows.data<int32_t>(),
        .tokens = queries.tokens.data<int32_t>(),
        .top_counts = queries.top_counts.data<int32_t>(),
        .logprobs = out.logprobs.data<float>(),
        .top_tokens = cuda::MatrixOf<int32_t>(out.top_tokens),
        .top_logprobs = cuda::MatrixOf<float>(out.top_logprobs),
        .no_token = Sample::kNoToken};
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        cuda::ReserveBytes(handle, cuda::ScoreScratchBytes(problem)));
    return LOCKSTEP_CUDA_CALL(cuda::LaunchScoreTokens, problem, scratch,
                              stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(ScoreTokens, kCuda, kTunedSlot);

}  // namespace lockstep::ops
