#include "ops/base/prepare_attention.h"

#include "ops/base/rope.h"

namespace lockstep::ops {

// Each slot calls the same slot of the operators that it stands for.
template <int Index>
class Operator<PrepareAttention, DeviceType::kCpu, Index> final
    : public PrepareAttention {
  static absl::Status Normalize(const Handle& handle, const NormParams& norm,
                                const View& x) {
    if (!norm.weight.present()) return absl::OkStatus();
    return Norm::Call(handle, {Index}, x, norm, x);
  }

  absl::Status Run(const Handle& handle, const View& heads,
                   const HeadTransforms& transforms, const ConstView& slots,
                   const View& cache) override {
    const Range values = {heads.size(1) - cache.size(1), heads.size(1)};
    const Range keys = values.Shifted(-values.size());
    RETURN_IF_ERROR(Normalize(handle, transforms.query_norm,
                              heads.Slice(1, {0, keys.begin})));
    RETURN_IF_ERROR(
        Normalize(handle, transforms.key_norm, heads.Slice(1, keys)));
    if (transforms.angles.present()) {
      RETURN_IF_ERROR(Rope::Call(handle, {Index}, transforms.angles,
                                 heads.Slice(1, {0, keys.end})));
    }
    return WriteKv::Call(handle, {Index}, heads.Slice(1, keys),
                         heads.Slice(1, values), slots, cache);
  }
};

LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCpu, kTunedSlot);

}  // namespace lockstep::ops
