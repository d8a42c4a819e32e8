#include "ops/base/feed_tokens.h"

#include "ops/native/cuda/kernels/copies.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<FeedTokens, DeviceType::kCuda, kTunedSlot> final
    : public FeedTokens {
  absl::Status Run(const Handle& handle, const ConstView& sampled,
                   const View& tokens) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::FeedTokensArguments arguments = {
        .sampled = sampled.data<int32_t>(),
        .tokens = tokens.data<int32_t>(),
        .count = static_cast<int>(tokens.size(0))};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchFeedTokens, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(FeedTokens, kCuda, kTunedSlot);

}  // namespace lockstep::ops
