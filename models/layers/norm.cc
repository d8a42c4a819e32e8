#include "models/layers/norm.h"

#include "ops/base/add_norm.h"

namespace lockstep::layers {

Norm::Norm(const TextConfig& config, const std::string& module, int64_t width,
           BuildContext& context)
    : kind_(config.norm_kind),
      epsilon_(config.norm_epsilon),
      weight_(&context.parameters.Vector(
          {{module + ".weight", width, {0, width}}})) {
  if (kind_ == ops::NormKind::kLayer) {
    bias_ = &context.parameters.Vector({{module + ".bias", width, {0, width}}});
  }
}

absl::Status Norm::Forward(const Step& step, const Hidden& hidden) const {
  if (!hidden.has_block_output) {
    return ops::Norm::Call(step.handle, {}, hidden.residual, Params(),
                           hidden.normed);
  }
  return ops::AddNorm::Call(step.handle, {}, hidden.block_output, Params(),
                            hidden.residual, hidden.normed);
}

ops::NormParams Norm::Params() const {
  return {kind_, epsilon_, *weight_,
          bias_ != nullptr ? *bias_ : ops::ConstView()};
}

}  // namespace lockstep::layers
