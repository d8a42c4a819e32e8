#include "models/gemma3/projector.h"

#include "core/status_macros.h"
#include "ops/base/average_pool.h"

namespace lockstep::models::gemma3 {
namespace {

// The text's kind of norm, with the tower's epsilon.
layers::Norm FeatureNorm(Config config, const VisionConfig& vision,
                         BuildContext& context) {
  config.norm_epsilon = vision.norm_epsilon;
  return {config, config.projector + "mm_soft_emb_norm", vision.hidden_size,
          context};
}

}  // namespace

ImageEncoder::ImageEncoder(const Config& config, const VisionConfig& vision,
                           BuildContext& context)
    : tower_(vision, context),
      patches_across_(vision.patches_across()),
      pool_size_(vision.pool_size),
      norm_(FeatureNorm(config, vision, context)),
      features_(vision, context) {}

absl::Status ImageEncoder::Forward(const ForwardInput& input) const {
  ASSIGN_OR_RETURN(const ops::ConstView patches, tower_.Forward(input));
  const ops::View features = features_.view();
  RETURN_IF_ERROR(ops::AveragePool::Call(
      input.handle, {}, patches, patches_across_, pool_size_, features));
  return ops::Norm::Call(input.handle, {}, features, norm_.Params(), features);
}

ImageRows::ImageRows(const Config& config, BuildContext& context) {
  if (!config.vision) return;
  const layers::LinearSpec spec = {
      .module = config.projector + "mm_input_projection",
      .inputs = config.vision->hidden_size,
      .outputs = config.hidden_size,
      .transposed = true,
      .weight_suffix = "_weight",
      .precision = layers::Precision::kAsStored};
  projection_ = {{*config.vision, context},
                 {spec, config.vision->tokens(), context}};
}

absl::Status ImageRows::Apply(const layers::Step& step,
                              const layers::Hidden& hidden) const {
  if (!projection_ || step.image.rows.size() == 0) return absl::OkStatus();
  const ops::View features = projection_->features.view();
  const ops::Range last = {features.size(0) - step.image.rows.size(),
                           features.size(0)};
  return projection_->matrix.Forward(step, features.Rows(last),
                                     hidden.residual.Rows(step.image.rows));
}

}  // namespace lockstep::models::gemma3
