#ifndef LOCKSTEP_MODELS_LAYERS_TEXT_DECODER_LAYER_H_
#define LOCKSTEP_MODELS_LAYERS_TEXT_DECODER_LAYER_H_

#include "absl/status/status.h"
#include "core/status_macros.h"
#include "models/layers/norm.h"
#include "models/layers/scale.h"
#include "models/text_config.h"

namespace lockstep::layers {

// h += attention(norm(h)), then h += mlp(norm(h)).
//
// Each block is constructed from (config, layer index, context), and has a
// Forward(step, x, out) that leaves all of the dense `out` on every rank.
template <typename AttentionBlock, typename MlpBlock>
class TextDecoderLayer {
 public:
  TextDecoderLayer(const auto& config, int layer, BuildContext& context)
      : attention_norm_(
            config, config.names.InLayer(layer, config.names.attention_norm),
            config.hidden_size, context),
        attention_(config, layer, context),
        mlp_norm_(config, config.names.InLayer(layer, config.names.mlp_norm),
                  config.hidden_size, context),
        mlp_(config, layer, context),
        residual_scale_(config.residual_scale) {}

  absl::Status Forward(const Step& step, Hidden& hidden) const {
    RETURN_IF_ERROR(attention_norm_.Forward(step, hidden));
    RETURN_IF_ERROR(
        attention_.Forward(step, hidden.normed, hidden.block_output));
    RETURN_IF_ERROR(ScaleBy(step, residual_scale_, hidden.block_output));
    hidden.has_block_output = true;
    if (hidden.is_unread) return absl::OkStatus();
    RETURN_IF_ERROR(mlp_norm_.Forward(step, hidden));
    RETURN_IF_ERROR(mlp_.Forward(step, hidden.normed, hidden.block_output));
    return ScaleBy(step, residual_scale_, hidden.block_output);
  }

 private:
  Norm attention_norm_;
  AttentionBlock attention_;
  Norm mlp_norm_;
  MlpBlock mlp_;
  float residual_scale_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_TEXT_DECODER_LAYER_H_
