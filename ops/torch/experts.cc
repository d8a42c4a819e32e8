#include "ops/base/experts.h"

#include <limits>

#include "ops/torch/aten.h"

namespace lockstep::ops {

template <>
class Operator<RouteTokens, DeviceType::kCpu, kAtenSlot> final
    : public RouteTokens {
  absl::Status Run(const Handle& /*handle*/, const ConstView& logits,
                   const bool& renormalize, const View& chosen,
                   const View& weights) override {
    return aten::Run(kName, [&] {
      const at::Tensor scores = aten::Wrap(logits);
      // topk would break ties as it likes, and put NaN first.
      const at::Tensor ranked =
          scores
              .masked_fill(scores.isnan(),
                           -std::numeric_limits<float>::infinity())
              .argsort(/*stable=*/true, 1, /*descending=*/true);
      const at::Tensor best = ranked.narrow(1, 0, chosen.size(1));
      const at::Tensor shares = scores.softmax(1).gather(1, best);
      aten::Wrap(chosen).copy_(best);
      aten::Wrap(weights).copy_(
          renormalize ? shares / shares.sum(1, /*keepdim=*/true) : shares);
    });
  }
};

template <>
class Operator<CombineExperts, DeviceType::kCpu, kAtenSlot> final
    : public CombineExperts {
  absl::Status Run(const Handle& /*handle*/, const ConstView& terms,
                   const ConstView& places, const ConstView& weights,
                   const SharedExpertTerm& shared, const View& out) override {
    return aten::Run(kName, [&] {
      const at::Tensor picked =
          at::embedding(aten::Wrap(terms), aten::Wrap(places));
      const at::Tensor sum =
          at::bmm(aten::Wrap(weights).unsqueeze(1), picked).squeeze(1);
      aten::Wrap(out).copy_(shared.values.present()
                                ? sum.addcmul(aten::Wrap(shared.values),
                                              aten::Wrap(shared.weights))
                                : sum);
    });
  }
};

LOCKSTEP_REGISTER_OPERATOR(RouteTokens, kCpu, kAtenSlot);
LOCKSTEP_REGISTER_OPERATOR(CombineExperts, kCpu, kAtenSlot);

}  // namespace lockstep::ops
