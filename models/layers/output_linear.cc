#include "models/layers/output_linear.h"

#include <utility>

#include "core/status_macros.h"
#include "ops/layouts.h"

namespace lockstep::layers {
namespace {

std::variant<GatheredLinear, Linear> Product(const LinearSpec& spec,
                                             const ops::Partition& inputs,
                                             BuildContext& context) {
  const Placement& placement = context.placement;
  if (!ShardsByInput(inputs, placement)) {
    return GatheredLinear(spec, placement.max_tokens, context);
  }
  return Linear({{spec, {0, spec.outputs}}}, inputs[placement.rank],
                placement.max_tokens, context);
}

}  // namespace

bool ShardsByInput(const ops::Partition& inputs, const Placement& placement) {
  for (int rank = 0; rank < inputs.ranks(); ++rank) {
    const bool cuts_a_group =
        placement.quantization && inputs[rank].begin % ops::kGroupInputs != 0;
    if (inputs[rank].size() == 0 || cuts_a_group) return false;
  }
  return placement.fast_numerics;
}

OutputLinear::OutputLinear(const LinearSpec& spec, ops::Partition inputs,
                           BuildContext& context)
    : inputs_(std::move(inputs)),
      own_inputs_(inputs_[context.placement.rank]),
      product_(Product(spec, inputs_, context)),
      held_inputs_(std::holds_alternative<Linear>(product_)
                       ? own_inputs_
                       : ops::Range{0, inputs_.total()}),
      buffer_(&context.activations.Declare(
          kInputBuffer, context.placement.max_tokens, held_inputs_.size())) {}

ops::View OutputLinear::HeldInputs(const Step& step) const {
  return buffer_->Matrix(step.token_count(), held_inputs_.size());
}

ops::View OutputLinear::OwnInputs(const Step& step) const {
  return HeldInputs(step).Columns(own_inputs_.Shifted(-held_inputs_.begin));
}

absl::Status OutputLinear::Forward(const Step& step,
                                   const ops::View& out) const {
  const ops::View x = HeldInputs(step);
  if (const auto* const terms = std::get_if<Linear>(&product_)) {
    RETURN_IF_ERROR(terms->Forward(step, x, out));
    return step.communicator->AllReduce(step.handle, out);
  }
  RETURN_IF_ERROR(step.communicator->GatherColumns(step.handle, inputs_, x));
  return std::get<GatheredLinear>(product_).Forward(step, x, out);
}

}  // namespace lockstep::layers
