#include "ops/base/rope_angles.h"

#include "ops/native/cuda/kernels/rope_angles.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<RopeAngles, DeviceType::kCuda, kTunedSlot> final
    : public RopeAngles {
  absl::Status Run(const Handle& handle, const ConstView& positions,
                   const ConstView& frequencies, const float& scale,
                   const View& out) override {
    const cuda::AngleRows rows = {.positions = positions.data<int32_t>(),
                                  .frequencies = frequencies.data<float>(),
                                  .scale = scale,
                                  .out = cuda::MatrixOf<float>(out)};
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    return cuda::ToStatus(cuda::LaunchRopeAngles(rows, stream), kName);
  }
};

LOCKSTEP_REGISTER_OPERATOR(RopeAngles, kCuda, kTunedSlot);

}  // namespace lockstep::ops
