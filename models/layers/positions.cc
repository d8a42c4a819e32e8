#include "models/layers/positions.h"

#include "core/status_macros.h"
#include "ops/base/rope_angles.h"

namespace lockstep::layers {

RotaryPositions::Angles::Angles(const RopeConfig& rope, const char* buffer,
                                BuildContext& context)
    : amplitude_(rope.amplitude),
      frequencies_(&context.parameters.Constant(
          rope.FrequenciesFor(context.placement.asked_context))),
      buffer_(&context.activations.Declare(buffer, context.placement.max_tokens,
                                           2 * std::ssize(rope.frequencies))) {}

absl::StatusOr<ops::ConstView> RotaryPositions::Angles::Compute(
    const Step& step) const {
  const ops::View angles =
      buffer_->Matrix(step.token_count(), 2 * frequencies_->size(0));
  RETURN_IF_ERROR(ops::RopeAngles::Call(step.handle, {}, step.positions,
                                        *frequencies_, amplitude_, angles));
  return angles;
}

RotaryPositions::RotaryPositions(const TextConfig& config,
                                 BuildContext& context)
    : angles_(config.rope, "rope_angles", context) {
  if (config.sliding_rope) {
    sliding_angles_.emplace(*config.sliding_rope, "sliding_rope_angles",
                            context);
  }
}

absl::Status RotaryPositions::Apply(Step& step, Hidden& /*hidden*/) const {
  ASSIGN_OR_RETURN(step.rope_angles, angles_.Compute(step));
  if (sliding_angles_) {
    ASSIGN_OR_RETURN(step.sliding_rope_angles, sliding_angles_->Compute(step));
  }
  return absl::OkStatus();
}

}  // namespace lockstep::layers
