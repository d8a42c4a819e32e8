#include "ops/base/pack_weights.h"

#include "ops/native/cpu/cpu_stream.h"
#include "ops/native/cpu/panels.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

void PackPanelPlainly(const ConstView& weights, int64_t panel,
                      const View& out) {
  VisitFloatType(weights.dtype(), [&]<typename T>(T) {
    for (int64_t output = panel * kPanelWidth;
         output < (panel + 1) * kPanelWidth; ++output) {
      for (int64_t input = 0; input < weights.size(1); ++input) {
        *cpu::PackedWeight<T>(out, output, input) =
            output < weights.size(0) ? *weights.data<T>(output, input) : T{};
      }
    }
  });
}

}  // namespace

template <>
class Operator<PackWeights, DeviceType::kCpu, kReferenceSlot> final
    : public PackWeights {
  absl::Status Run(const Handle& /*handle*/, const ConstView& weights,
                   const View& out) override {
    for (int64_t panel = 0; panel < out.size(0); ++panel) {
      PackPanelPlainly(weights, panel, out);
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<PackWeights, DeviceType::kCpu, kTunedSlot> final
    : public PackWeights {
  absl::Status Run(const Handle& handle, const ConstView& weights,
                   const View& out) override {
    // The kernel gathers aligned words at 32-bit offsets.
    const bool suits_kernel = weights.size(1) % 2 == 0 &&
                              weights.stride(0) % 2 == 0 &&
                              weights.stride(0) < (int64_t{1} << 24);
    cpu::ForEachRow(handle, out.size(0), out.stride(0), [&](int64_t panel) {
      const Range rows = Range{panel, panel + 1}.Scaled(kPanelWidth);
      if (!suits_kernel || rows.end > weights.size(0)) {
        PackPanelPlainly(weights, panel, out);
        return;
      }
      cpu::Kernels().pack_panel(weights.dtype(), weights.Rows(rows).bytes(),
                                weights.stride(0), weights.size(1),
                                out.Rows({panel, panel + 1}).bytes());
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(PackWeights, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PackWeights, kCpu, kTunedSlot);

}  // namespace lockstep::ops
