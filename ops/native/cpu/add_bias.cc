#include "ops/base/add_bias.h"

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {

template <>
class Operator<AddBias, DeviceType::kCpu, kReferenceSlot> final
    : public AddBias {
  absl::Status Run(const Handle& /*handle*/, const ConstView& bias,
                   const View& x) override {
    for (int64_t row = 0; row < x.size(0); ++row) {
      for (int64_t i = 0; i < x.size(1); ++i) {
        *x.data<float>(row, i) += *bias.data<float>(i);
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<AddBias, DeviceType::kCpu, kTunedSlot> final : public AddBias {
  absl::Status Run(const Handle& handle, const ConstView& bias,
                   const View& x) override {
    cpu::ForEachRow(handle, x.size(0), x.size(1), [&](int64_t row) {
      cpu::Kernels().add(x.data<float>(row), bias.data<float>(), x.size(1),
                         x.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(AddBias, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(AddBias, kCpu, kTunedSlot);

}  // namespace lockstep::ops
