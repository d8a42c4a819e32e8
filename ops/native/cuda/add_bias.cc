#include "ops/base/add_bias.h"

#include "ops/native/cuda/kernels/elementwise.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<AddBias, DeviceType::kCuda, kTunedSlot> final : public AddBias {
  absl::Status Run(const Handle& handle, const ConstView& bias,
                   const View& x) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::AddBiasArguments arguments = {.bias = bias.data<float>(),
                                              .x = cuda::MatrixOf<float>(x)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchAddBias, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(AddBias, kCuda, kTunedSlot);

}  // namespace lockstep::ops
