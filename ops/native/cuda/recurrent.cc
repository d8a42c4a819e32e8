#include "ops/native/cuda/kernels/recurrent.h"

#include "ops/base/causal_convolution.h"
#include "ops/base/delta_gates.h"
#include "ops/base/recurrence.h"
#include "ops/native/cuda/head_views.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops {
namespace {

cuda::SlottedStates SlottedStatesOf(const StateBatch& batch,
                                    const View& states) {
  return {.sequences = static_cast<int>(batch.sequences()),
          .starts = batch.starts.data<int32_t>(),
          .sources = batch.sources.data<int32_t>(),
          .targets = batch.targets.data<int32_t>(),
          .data = states.data<float>(),
          .slot_stride = states.stride(0)};
}

}  // namespace

template <>
class Operator<CausalConvolution, DeviceType::kCuda, kTunedSlot> final
    : public CausalConvolution {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const ConstView& filters, const StateBatch& batch,
                   const View& states, const View& out) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::ConvolutionArguments arguments = {
        .x = cuda::MatrixOf<const float>(x),
        .filters = filters.data<float>(),
        .taps = static_cast<int>(states.size(1)) + 1,
        .states = SlottedStatesOf(batch, states),
        .out = cuda::MatrixOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchConvolution, arguments, stream);
  }
};

template <>
class Operator<DeltaGates, DeviceType::kCuda, kTunedSlot> final
    : public DeltaGates {
  absl::Status Run(const Handle& handle, const ConstView& speeds,
                   const ConstView& biases, const View& decays,
                   const View& rates) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::DeltaGatesArguments arguments = {
        .speeds = speeds.data<float>(),
        .biases = biases.data<float>(),
        .decays = cuda::MatrixOf<float>(decays),
        .rates = cuda::MatrixOf<float>(rates)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchDeltaGates, arguments, stream);
  }
};

template <>
class Operator<Recurrence, DeviceType::kCuda, kTunedSlot> final
    : public Recurrence {
  absl::Status Run(const Handle& handle, const ConstView& values,
                   const RecurrenceInputs& inputs, const StateBatch& batch,
                   const View& states, const View& out) override {
    RETURN_IF_ERROR(cuda::CheckHeadDim(kName, inputs.key_dim()));
    ASSIGN_OR_RETURN(cudaStream_t stream, cuda::StreamOf(handle));
    const cuda::RecurrenceArguments arguments = {
        .key_dim = static_cast<int>(inputs.key_dim()),
        .value_dim = static_cast<int>(values.size(2)),
        .queries = cuda::HeadsOf<const float>(inputs.queries),
        .keys = cuda::HeadsOf<const float>(inputs.keys),
        .values = cuda::HeadsOf<const float>(values),
        .key_head_of = inputs.key_head_of.data<int32_t>(),
        .decays = {inputs.decays.data<float>(), inputs.decay_stride()},
        .rates = cuda::MatrixOf<const float>(inputs.rates),
        .scale = inputs.scale,
        .states = SlottedStatesOf(batch, states),
        .out = cuda::HeadsOf<float>(out)};
    return LOCKSTEP_CUDA_CALL(cuda::LaunchRecurrence, arguments, stream);
  }
};

LOCKSTEP_REGISTER_OPERATOR(CausalConvolution, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(DeltaGates, kCuda, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(Recurrence, kCuda, kTunedSlot);

}  // namespace lockstep::ops
