#ifndef LOCKSTEP_MODELS_LAYERS_TEXT_MODEL_H_
#define LOCKSTEP_MODELS_LAYERS_TEXT_MODEL_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "models/layers/embedding.h"
#include "models/layers/norm.h"
#include "models/layers/positions.h"
#include "models/layers/scale.h"

namespace lockstep::layers {

// For a model that takes nothing but tokens.
struct TokensOnly {
  TokensOnly(const TextConfig& /*config*/, BuildContext& /*context*/) {}

  static absl::Status Apply(const Step& /*step*/, const Hidden& /*hidden*/) {
    return absl::OkStatus();
  }
};

// The decoder stack: token embedding, positions, layers and a final norm.
// `Inputs` may replace some tokens' embeddings, as an image does.
template <typename Layer, typename Positions = RotaryPositions,
          typename Inputs = TokensOnly>
class TextModel {
 public:
  TextModel(const auto& config, BuildContext& context)
      : width_(config.hidden_size),
        embedding_(config.names.embedding, config.vocab_size, width_, context),
        embedding_scale_(config.embedding_scale),
        inputs_(config, context),
        positions_(config, context),
        final_norm_(config, config.names.final_norm, width_, context),
        residual_(Declare("residual", context)),
        block_output_(Declare("block_output", context)),
        normed_(Declare("normed", context)) {
    layers_.reserve(config.num_layers);
    for (int layer = 0; layer < config.num_layers; ++layer) {
      layers_.emplace_back(config, layer, context);
    }
  }

  // The normalized hidden state of every token. With `only_caches` its values
  // mean nothing, which saves work.
  absl::StatusOr<ops::ConstView> Forward(Step step,
                                         bool only_caches = false) const {
    const int64_t tokens = step.token_count();
    Hidden hidden = {.residual = residual_->Matrix(tokens, width_),
                     .block_output = block_output_->DenseMatrix(tokens, width_),
                     .normed = normed_->Matrix(tokens, width_)};
    RETURN_IF_ERROR(embedding_.Forward(step, step.tokens, hidden.residual));
    RETURN_IF_ERROR(ScaleBy(step, embedding_scale_, hidden.residual));
    RETURN_IF_ERROR(inputs_.Apply(step, hidden));
    RETURN_IF_ERROR(positions_.Apply(step, hidden));
    for (const Layer& layer : layers_) {
      hidden.is_unread = only_caches && &layer == &layers_.back();
      RETURN_IF_ERROR(layer.Forward(step, hidden));
    }
    RETURN_IF_ERROR(final_norm_.Forward(step, hidden));
    return hidden.normed;
  }

  const Embedding& embedding() const { return embedding_; }

 private:
  const ActivationBuffer* Declare(const char* name,
                                  BuildContext& context) const {
    return &context.activations.Declare(name, context.placement.max_tokens,
                                        width_);
  }

  int64_t width_;
  Embedding embedding_;
  float embedding_scale_;
  Inputs inputs_;
  Positions positions_;
  Norm final_norm_;
  std::vector<Layer> layers_;
  const ActivationBuffer* residual_;
  const ActivationBuffer* block_output_;
  const ActivationBuffer* normed_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_TEXT_MODEL_H_
