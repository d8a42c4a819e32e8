// What surrounds the experts' products, which are in gemm.cc.

#include "ops/base/experts.h"

#include "ops/native/cuda/kernels/experts.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<RouteTokens, DeviceType::kCuda, kTunedSlot> final
    : public RouteTokens {
  absl::Status Run(const Handle& handle, const ConstView& logits,
                   const bool& renormalize, const View& chosen,
                   const View& weights) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::RouteArguments arguments = {
        .logits = cuda::MatrixOf<const float>(logits),
        .renormalize = renormalize,
        .chosen = cuda::MatrixOf<int32_t>(chosen),
        .weights = cuda::MatrixOf<float>(weights)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchRoute, arguments, stream);
  }
};

template <>
class Operator<GroupByExpert, DeviceType::kCuda, kTunedSlot> final
    : public GroupByExpert {
  absl::Status Run(const Handle& handle, const ConstView& chosen,
                   const View& offsets, const View& tokens,
                   const View& places) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::GroupArguments arguments = {
        .chosen = cuda::MatrixOf<const int32_t>(chosen),
        .experts = static_cast<int>(offsets.size(0) - 1),
        .offsets = offsets.data<int32_t>(),
        .tokens = tokens.data<int32_t>(),
        .places = places.data<int32_t>()};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchGroup, arguments, stream);
  }
};

template <>
class Operator<CombineExperts, DeviceType::kCuda, kTunedSlot> final
    : public CombineExperts {
  absl::Status Run(const Handle& handle, const ConstView& terms,
                   const ConstView& places, const ConstView& weights,
                   const SharedExpertTerm& shared, const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::CombineArguments arguments = {
        .terms = cuda::MatrixOf<const float>(terms),
        .places = cuda::MatrixOf<const int32_t>(places),
        .weights = cuda::MatrixOf<const float>(weights),
        .shared = cuda::MatrixOf<const float>(shared.values),
        .shared_weights = cuda::MatrixOf<const float>(shared.weights),
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchCombine, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(RouteTokens, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(GroupByExpert, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(CombineExperts, kCuda, kTunedSlot);

}  // namespace lockstep::ops
