#include "ops/base/activation.h"

#include "ops/native/cuda/kernels/elementwise.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

cuda::Curve CurveOf(ActivationKind kind) {
  switch (kind) {
    case ActivationKind::kSilu:
      return cuda::Curve::kSilu;
    case ActivationKind::kGelu:
      return cuda::Curve::kGelu;
    case ActivationKind::kGeluTanh:
      return cuda::Curve::kGeluTanh;
    case ActivationKind::kSigmoid:
      return cuda::Curve::kSigmoid;
    case ActivationKind::kRelu:
      break;
  }
  return cuda::Curve::kRelu;
}

}  // namespace

template <>
class Operator<Activation, DeviceType::kCuda, kTunedSlot> final
    : public Activation {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const ConstView& multiplier, const ActivationKind& kind,
                   const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::ActivationArguments arguments = {
        .x = cuda::MatrixOf<const float>(x),
        .multiplier = cuda::MatrixOf<const float>(multiplier),
        .curve = CurveOf(kind),
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchActivation, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(Activation, kCuda, kTunedSlot);

}  // namespace lockstep::ops
