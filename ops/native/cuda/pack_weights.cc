#include "ops/base/pack_weights.h"

#include "ops/native/cuda/kernels/pack_weights.h"
#include "ops/native/cuda/packed_weights.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<PackWeights, DeviceType::kCuda, kTunedSlot> final
    : public PackWeights {
  absl::Status Run(const Handle& handle, const ConstView& weights,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::PackWeightsArguments arguments = {
        .dtype = weights.dtype(),
        .weights = cuda::MatrixOf<const void>(weights),
        .packed = cuda::WeightsOf<void>(out)};
    if (IsQuantized(out.dtype())) {
      RETURN_IF_ERROR(cuda::CheckBlockAlignment("PackWeights: `out`", out));
    }
    return LOCKSTEP_CUDA_CALL(cuda::LaunchPackWeights, out.dtype(), arguments,
                              stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(PackWeights, kCuda, kTunedSlot);

}  // namespace lockstep::ops
