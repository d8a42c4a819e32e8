#include "models/layers/mlp.h"

#include <vector>

#include "core/status_macros.h"
#include "ops/base/activation.h"

namespace lockstep::layers {
namespace {

std::vector<Linear::Part> WideningParts(const MlpSpec& spec, ops::Range own) {
  std::vector<Linear::Part> parts = {{spec.first, own}};
  if (spec.multiplier) parts.push_back({*spec.multiplier, own});
  return parts;
}

}  // namespace

MlpSpec GatedMlpSpec(const TextConfig& config, int layer) {
  const auto linear = [&](const char* module, int inputs, int outputs) {
    return LinearSpec{config.names.InLayer(layer, module), inputs, outputs,
                      config.mlp_bias};
  };
  const int narrow = config.hidden_size;
  const int wide = config.intermediate_size;
  return {.first = linear("mlp.gate_proj", narrow, wide),
          .multiplier = linear("mlp.up_proj", narrow, wide),
          .down = linear("mlp.down_proj", wide, narrow)};
}

Mlp::Mlp(const TextConfig& config, const MlpSpec& spec, BuildContext& context)
    : activation_(config.activation),
      gated_(spec.multiplier.has_value()),
      wide_columns_(ShardOutputs(spec.first.outputs, context.placement)),
      own_columns_(wide_columns_[context.placement.rank]),
      widen_(WideningParts(spec, own_columns_), context.placement.max_tokens,
             context),
      down_(spec.down, wide_columns_, context),
      projected_(&context.activations.Declare(
          "projected", context.placement.max_tokens, 2 * own_columns_.size())) {
}

absl::Status Mlp::Forward(const Step& step, const ops::ConstView& x,
                          const ops::View& out) const {
  const int64_t width = own_columns_.size();
  const ops::View projected =
      projected_->Matrix(step.token_count(), gated_ ? 2 * width : width);
  RETURN_IF_ERROR(widen_.Forward(step, x, projected));
  RETURN_IF_ERROR(ops::Activation::Call(
      step.handle, {}, projected.Columns({0, width}),
      gated_ ? projected.Columns({width, 2 * width}) : ops::View(), activation_,
      down_.OwnInputs(step)));
  return down_.Forward(step, out);
}

}  // namespace lockstep::layers
