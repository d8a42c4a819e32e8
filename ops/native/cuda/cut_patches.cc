#include "ops/base/cut_patches.h"

#include "ops/native/cuda/kernels/patches.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<CutPatches, DeviceType::kCuda, kTunedSlot> final
    : public CutPatches {
  absl::Status Run(const Handle& handle, const ConstView& pixels,
                   const int32_t& side, const ConstView& scales,
                   const ConstView& offsets, const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::CutPatchesArguments arguments = {
        .pixels = cuda::MatrixOf<const uint32_t>(pixels),
        .side = side,
        .scales = scales.data<float>(),
        .offsets = offsets.data<float>(),
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchCutPatches, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(CutPatches, kCuda, kTunedSlot);

}  // namespace lockstep::ops
