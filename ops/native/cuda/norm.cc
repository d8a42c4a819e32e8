#include "ops/base/norm.h"

#include "ops/base/add_norm.h"
#include "ops/native/cuda/head_views.h"
#include "ops/native/cuda/kernels/norm.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

// `residual` may be absent. A matrix has one head, so its second stride is
// never used.
absl::Status Normalize(const Handle& handle, const ConstView& x,
                       const NormParams& params, const View& residual,
                       const View& out) {
  ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
  const cuda::NormArguments arguments = {
      .rows = static_cast<int>(x.size(0)),
      .heads = x.rank() == 3 ? static_cast<int>(x.size(1)) : 1,
      .width = static_cast<int>(params.weight.size(0)),
      .x = cuda::HeadsOf<const float>(x),
      .residual = cuda::HeadsOf<float>(residual),
      .out = cuda::HeadsOf<float>(out),
      .subtracts_mean = params.kind == NormKind::kLayer,
      .epsilon = params.epsilon,
      .weight = params.weight.data<float>(),
      .bias = params.bias.data<float>()};
  return LOCKSTEP_CUDA_CALL(cuda::LaunchNorm, arguments, stream);
}

}  // namespace

template <>
class Operator<Norm, DeviceType::kCuda, kTunedSlot> final : public Norm {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const NormParams& params, const View& out) override {
    return Normalize(handle, x, params, {}, out);
  }
};

template <>
class Operator<AddNorm, DeviceType::kCuda, kTunedSlot> final : public AddNorm {
  absl::Status Run(const Handle& handle, const ConstView& delta,
                   const NormParams& params, const View& residual,
                   const View& out) override {
    return Normalize(handle, delta, params, residual, out);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Norm, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(AddNorm, kCuda, kTunedSlot);

}  // namespace lockstep::ops
