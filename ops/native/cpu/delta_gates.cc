#include "ops/base/delta_gates.h"

#include <algorithm>
#include <cmath>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {

template <>
class Operator<DeltaGates, DeviceType::kCpu, kReferenceSlot> final
    : public DeltaGates {
  absl::Status Run(const Handle& /*handle*/, const ConstView& speeds,
                   const ConstView& biases, const View& decays,
                   const View& rates) override {
    for (int64_t row = 0; row < decays.size(0); ++row) {
      for (int64_t head = 0; head < decays.size(1); ++head) {
        float& decay = *decays.data<float>(row, head);
        const double x = double{decay} + *biases.data<float>(head);
        const double softplus =
            std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
        decay =
            static_cast<float>(std::exp(-*speeds.data<float>(head) * softplus));
        float& rate = *rates.data<float>(row, head);
        rate = static_cast<float>(1 / (1 + std::exp(-double{rate})));
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<DeltaGates, DeviceType::kCpu, kTunedSlot> final
    : public DeltaGates {
  absl::Status Run(const Handle& handle, const ConstView& speeds,
                   const ConstView& biases, const View& decays,
                   const View& rates) override {
    const int64_t heads = speeds.size(0);
    cpu::ForEachRow(handle, decays.size(0), heads, [&](int64_t row) {
      cpu::Kernels().delta_gates(speeds.data<float>(), biases.data<float>(),
                                 heads, decays.data<float>(row),
                                 rates.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(DeltaGates, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(DeltaGates, kCpu, kTunedSlot);

}  // namespace lockstep::ops
