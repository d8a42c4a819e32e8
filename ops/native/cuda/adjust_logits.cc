#include "ops/base/adjust_logits.h"

#include "ops/native/cuda/kernels/adjust_logits.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<AdjustLogits, DeviceType::kCuda, kTunedSlot> final
    : public AdjustLogits {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const BiasRows& bias, const PenaltyRows& penalty,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::AdjustLogitsArguments arguments = {
        .logits = cuda::MatrixOf<const float>(logits),
        .biased = {cuda::MatrixOf<const int32_t>(bias.spans),
                   bias.tokens.data<int32_t>()},
        .biases = bias.biases.data<float>(),
        .penalized = {cuda::MatrixOf<const int32_t>(penalty.spans),
                      penalty.tokens.data<int32_t>()},
        .penalties = cuda::MatrixOf<const float>(penalty.penalties),
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchAdjustLogits, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(AdjustLogits, kCuda, kTunedSlot);

}  // namespace lockstep::ops
