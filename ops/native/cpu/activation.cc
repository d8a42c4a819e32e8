#include "ops/base/activation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

double Apply(ActivationKind kind, double x) {
  switch (kind) {
    case ActivationKind::kSilu:
      return x / (1 + std::exp(-x));
    case ActivationKind::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case ActivationKind::kGeluTanh:
      return x / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                            (x + 0.044715 * x * x * x)));
    case ActivationKind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case ActivationKind::kRelu:
      break;
  }
  return std::max(x, 0.0);
}

}  // namespace

template <>
class Operator<Activation, DeviceType::kCpu, kReferenceSlot> final
    : public Activation {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const ConstView& multiplier, const ActivationKind& kind,
                   const View& out) override {
    for (int64_t row = 0; row < x.size(0); ++row) {
      for (int64_t i = 0; i < x.size(1); ++i) {
        double y = Apply(kind, *x.data<float>(row, i));
        if (multiplier.present()) y *= *multiplier.data<float>(row, i);
        *out.data<float>(row, i) = static_cast<float>(y);
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<Activation, DeviceType::kCpu, kTunedSlot> final
    : public Activation {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const ConstView& multiplier, const ActivationKind& kind,
                   const View& out) override {
    cpu::ForEachRow(handle, x.size(0), x.size(1), [&](int64_t row) {
      cpu::Kernels().activate(
          kind, x.data<float>(row),
          multiplier.present() ? multiplier.data<float>(row) : nullptr,
          x.size(1), out.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Activation, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Activation, kCpu, kTunedSlot);

}  // namespace lockstep::ops
