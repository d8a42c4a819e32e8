#include "ops/base/sample.h"

#include "ops/native/cuda/kernels/sample.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<Sample, DeviceType::kCuda, kTunedSlot> final : public Sample {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const SamplingRows& params, const View& out) override {
    const cuda::SampleProblem problem = {
        .logits = cuda::MatrixOf<const float>(logits),
        .temperatures = params.temperatures.data<float>(),
        .top_k = params.top_k.data<int32_t>(),
        .top_p = params.top_p.data<float>(),
        .min_p = params.min_p.data<float>(),
        .seeds = cuda::MatrixOf<const uint32_t>(params.seeds),
        .positions = params.positions.data<int32_t>(),
        .out = out.data<int32_t>(),
        .no_token = kNoToken};
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    ASSIGN_OR_RETURN(
        std::byte* const scratch,
        cuda::ReserveBytes(handle, cuda::SampleScratchBytes(problem)));
    return cuda::ToStatus(cuda::LaunchSample(problem, scratch, stream), kName);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Sample, kCuda, kTunedSlot);

}  // namespace lockstep::ops
