#include "models/layers/norm.h"

#include <functional>

#include "ops/base/add_norm.h"

namespace lockstep::layers {
namespace {

std::function<float(float)> OffsetBy(float offset) {
  if (offset == 0) return nullptr;
  return [offset](float weight) { return offset + weight; };
}

}  // namespace

Norm::Norm(const TextConfig& config, const std::string& module, int64_t width,
           BuildContext& context)
    : kind_(config.norm_kind),
      epsilon_(config.norm_epsilon),
      weight_(
          &context.parameters.Vector({{module + ".weight", width, {0, width}}},
                                     OffsetBy(config.norm_weight_offset))) {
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
