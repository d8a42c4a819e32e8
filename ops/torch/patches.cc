#include "ops/base/average_pool.h"
#include "ops/base/cut_patches.h"
#include "ops/torch/aten.h"

namespace lockstep::ops {

template <>
class Operator<AveragePool, DeviceType::kCpu, kAtenSlot> final
    : public AveragePool {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const int32_t& across, const int32_t& side,
                   const View& out) override {
    if (out.geometry().elements() == 0) return absl::OkStatus();
    return aten::Run(kName, [&] {
      const at::Tensor planes = aten::Wrap(x).t().unflatten(1, {-1, across});
      aten::Wrap(out).copy_(
          at::avg_pool2d(planes, {side, side}).flatten(1).t());
    });
  }
};

template <>
class Operator<CutPatches, DeviceType::kCpu, kAtenSlot> final
    : public CutPatches {
  absl::Status Run(const Handle& /*handle*/, const ConstView& pixels,
                   const int32_t& side, const ConstView& scales,
                   const ConstView& offsets, const View& out) override {
    if (out.size(0) == 0) return absl::OkStatus();
    return aten::Run(kName, [&] {
      const at::Tensor bytes = aten::Wrap(pixels)
                                   .view(at::kByte)
                                   .unflatten(1, {-1, 4})
                                   .narrow(2, 0, kChannels);
      const at::Tensor planes =
          (bytes * aten::Wrap(scales) + aten::Wrap(offsets))
              .permute({2, 0, 1})
              .unsqueeze(0);
      const at::Tensor columns =
          at::im2col(planes, {side, side}, /*dilation=*/{1, 1},
                     /*padding=*/{0, 0}, /*stride=*/{side, side});
      aten::Wrap(out).copy_(columns.squeeze(0).t());
    });
  }
};

LOCKSTEP_REGISTER_OPERATOR(AveragePool, kCpu, kAtenSlot);
LOCKSTEP_REGISTER_OPERATOR(CutPatches, kCpu, kAtenSlot);

}  // namespace lockstep::ops
