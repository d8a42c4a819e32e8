#include "ops/base/activation.h"

#include "ops/torch/aten.h"

namespace lockstep::ops {

template <>
class Operator<Activation, DeviceType::kCpu, kAtenSlot> final
    : public Activation {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const ConstView& multiplier, const ActivationKind& kind,
                   const View& out) override {
    return aten::Run(kName, [&] {
      const at::Tensor activated = Apply(kind, aten::Wrap(x));
      at::Tensor result = aten::Wrap(out);
      if (multiplier.present()) {
        at::mul_out(result, activated, aten::Wrap(multiplier));
      } else {
        result.copy_(activated);
      }
    });
  }

  static at::Tensor Apply(ActivationKind kind, const at::Tensor& x) {
    switch (kind) {
      case ActivationKind::kSilu:
        return at::silu(x);
      case ActivationKind::kGelu:
        return at::gelu(x);
      case ActivationKind::kGeluTanh:
        return at::gelu(x, "tanh");
      case ActivationKind::kRelu:
        return at::relu(x);
      case ActivationKind::kSigmoid:
        break;
    }
    return at::sigmoid(x);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Activation, kCpu, kAtenSlot);

}  // namespace lockstep::ops
