#include "ops/base/scale.h"

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {

template <>
class Operator<Scale, DeviceType::kCpu, kReferenceSlot> final : public Scale {
  absl::Status Run(const Handle& /*handle*/, const View& x,
                   const float& factor) override {
    for (int64_t row = 0; row < x.size(0); ++row) {
      for (int64_t i = 0; i < x.size(1); ++i) *x.data<float>(row, i) *= factor;
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<Scale, DeviceType::kCpu, kTunedSlot> final : public Scale {
  absl::Status Run(const Handle& handle, const View& x,
                   const float& factor) override {
    cpu::ForEachRow(handle, x.size(0), x.size(1), [&](int64_t row) {
      cpu::Kernels().scale(x.data<float>(row), factor, x.size(1),
                           x.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Scale, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Scale, kCpu, kTunedSlot);

}  // namespace lockstep::ops
