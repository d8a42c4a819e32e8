#include "ops/base/select_rows.h"

#include "ops/native/cuda/kernels/copies.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {

template <>
class Operator<SelectRows, DeviceType::kCuda, kTunedSlot> final
    : public SelectRows {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const ConstView& rows, const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::SelectRowsArguments arguments = {
        .x = cuda::MatrixOf<const float>(x),
        .rows = rows.data<int32_t>(),
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchSelectRows, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(SelectRows, kCuda, kTunedSlot);

}  // namespace lockstep::ops
