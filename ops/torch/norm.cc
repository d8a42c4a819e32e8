#include "ops/base/norm.h"

#include "ops/base/add_norm.h"
#include "ops/torch/aten.h"

namespace lockstep::ops {
namespace {

at::Tensor Normalized(const at::Tensor& x, const NormParams& params) {
  const at::Tensor weight = aten::Wrap(params.weight);
  const at::Tensor bias = aten::Wrap(params.bias);
  if (params.kind == NormKind::kLayer) {
    return at::layer_norm(x, {x.size(-1)}, weight, bias, params.epsilon);
  }
  // PyTorch before 2.4 has no rms_norm.
  const at::Tensor scaled =
      x * at::rsqrt(x.square().mean(-1, /*keepdim=*/true) + params.epsilon) *
      weight;
  return bias.defined() ? scaled + bias : scaled;
}

}  // namespace

template <>
class Operator<Norm, DeviceType::kCpu, kAtenSlot> final : public Norm {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const NormParams& params, const View& out) override {
    return aten::Run(kName, [&] {
      aten::Wrap(out).copy_(Normalized(aten::Wrap(x), params));
    });
  }
};

template <>
class Operator<AddNorm, DeviceType::kCpu, kAtenSlot> final : public AddNorm {
  absl::Status Run(const Handle& /*handle*/, const ConstView& delta,
                   const NormParams& params, const View& residual,
                   const View& out) override {
    return aten::Run(kName, [&] {
      const at::Tensor sum = aten::Wrap(residual).add_(aten::Wrap(delta));
      aten::Wrap(out).copy_(Normalized(sum, params));
    });
  }
};

LOCKSTEP_REGISTER_OPERATOR(Norm, kCpu, kAtenSlot);
LOCKSTEP_REGISTER_OPERATOR(AddNorm, kCpu, kAtenSlot);

}  // namespace lockstep::ops
