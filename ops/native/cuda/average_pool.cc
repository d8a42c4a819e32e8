#include "ops/base/average_pool.h"

#include "ops/native/cuda/kernels/patches.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<AveragePool, DeviceType::kCuda, kTunedSlot> final
    : public AveragePool {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const int32_t& across, const int32_t& side,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::AveragePoolArguments arguments = {
        .x = cuda::MatrixOf<const float>(x),
        .across = across,
        .side = side,
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchAveragePool, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(AveragePool, kCuda, kTunedSlot);

}  // namespace lockstep::ops
