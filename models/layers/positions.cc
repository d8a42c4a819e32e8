#include "models/layers/positions.h"

#include "ops/base/rope_angles.h"

namespace lockstep::layers {

RotaryPositions::RotaryPositions(const TextConfig& config,
                                 BuildContext& context)
    : amplitude_(config.rope.amplitude),
      frequencies_(&context.parameters.Constant(config.rope.frequencies)),
      angles_(&context.activations.Declare(
          "rope_angles", context.placement.max_tokens,
          2 * std::ssize(config.rope.frequencies))) {}

absl::Status RotaryPositions::Apply(Step& step, Hidden& /*hidden*/) const {
  const ops::View angles =
      angles_->Matrix(step.token_count(), 2 * frequencies_->size(0));
  step.rope_angles = angles;
  return ops::RopeAngles::Call(step.handle, {}, step.positions, *frequencies_,
                               amplitude_, angles);
}

}  // namespace lockstep::layers
