#include "ops/base/scale.h"

#include "ops/native/cuda/kernels/elementwise.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<Scale, DeviceType::kCuda, kTunedSlot> final : public Scale {
  absl::Status Run(const Handle& handle, const View& x,
                   const float& factor) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::ScaleArguments arguments = {.factor = factor,
                                            .x = cuda::MatrixOf<float>(x)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchScale, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Scale, kCuda, kTunedSlot);

}  // namespace lockstep::ops
