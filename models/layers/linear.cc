#include "models/layers/linear.h"

#include <optional>
#include <utility>

#include "core/status_macros.h"
#include "ops/base/add_bias.h"
#include "ops/layouts.h"

namespace lockstep::layers {
namespace {

Quantization QuantizationFor(Precision precision, const Placement& placement) {
  if (!placement.quantization || precision == Precision::kAsStored) {
    return std::nullopt;
  }
  return precision == Precision::kAtLeast8Bits ? ops::DType::kInt8
                                               : placement.quantization;
}

}  // namespace

ops::Partition ShardOutputs(int64_t outputs, const Placement& placement) {
  return ops::Partition::Even(outputs, placement.ranks, ops::kPanelWidth);
}

Linear::Linear(const std::vector<Part>& parts, ops::Range inputs,
               int64_t max_rows, BuildContext& context)
    : gemm_(&context.gemm) {
  const LinearSpec& first = parts.front().spec;
  std::vector<WeightSlice> weights;
  std::vector<WeightSlice> biases;
  for (const auto& [spec, outputs] : parts) {
    CHECK(spec.inputs == first.inputs && spec.has_bias == first.has_bias &&
          spec.precision == first.precision);
    weights.push_back({spec.module + spec.weight_suffix, spec.outputs, outputs,
                       spec.transposed, spec.stored_shape});
    biases.push_back({spec.module + ".bias", spec.outputs, outputs});
  }
  weights_ = &context.parameters.Matrix(
      std::move(weights), first.inputs, inputs, max_rows,
      QuantizationFor(first.precision, context.placement));
  if (first.has_bias && inputs.contains(0)) {
    bias_ = &context.parameters.Vector(std::move(biases));
  }
}

absl::Status Linear::Forward(const Step& step, const ops::ConstView& x,
                             const ops::View& out) const {
  RETURN_IF_ERROR(gemm_->Multiply(step.handle, x, *weights_, out));
  if (bias_ == nullptr) return absl::OkStatus();
  return ops::AddBias::Call(step.handle, {}, *bias_, out);
}

GatheredLinear::GatheredLinear(const LinearSpec& spec, int64_t max_rows,
                               BuildContext& context)
    : partition_(ShardOutputs(spec.outputs, context.placement)),
      own_outputs_(partition_[context.placement.rank]),
      own_({{spec, own_outputs_}}, max_rows, context) {}

absl::Status GatheredLinear::Forward(const Step& step, const ops::ConstView& x,
                                     const ops::View& out) const {
  RETURN_IF_ERROR(own_.Forward(step, x, out.Columns(own_outputs_)));
  return step.communicator->GatherColumns(step.handle, partition_, out);
}

}  // namespace lockstep::layers
