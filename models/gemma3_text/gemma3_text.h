#ifndef LOCKSTEP_MODELS_GEMMA3_TEXT_GEMMA3_TEXT_H_
#define LOCKSTEP_MODELS_GEMMA3_TEXT_GEMMA3_TEXT_H_

#include "models/layers/text_causal_lm.h"

// Gemma 3's decoder, which the family with the vision tower builds on.
namespace lockstep::models::gemma3_text {

struct Config : TextConfig {
  float attention_scale = 1;
};

absl::StatusOr<Config> CreateConfig(const ConfigReader& given);

layers::AttentionSpec Attention(const Config& config, int layer);

// A block whose output is normalized too, by the module `kNorm`.
template <typename Block, const char* const& kNorm>
class PostNormed {
 public:
  PostNormed(const Config& config, int layer, BuildContext& context)
      : block_(config, layer, context),
        norm_(config, config.names.InLayer(layer, kNorm), config.hidden_size,
              context) {}

  absl::Status Forward(const layers::Step& step, const ops::ConstView& x,
                       const ops::View& out) const {
    RETURN_IF_ERROR(block_.Forward(step, x, out));
    return ops::Norm::Call(step.handle, {}, out, norm_.Params(), out);
  }

 private:
  Block block_;
  layers::Norm norm_;
};

inline constexpr const char* kAfterAttention = "post_attention_layernorm";
inline constexpr const char* kAfterMlp = "post_feedforward_layernorm";

using Layer = layers::TextDecoderLayer<
    PostNormed<layers::GroupedAttention<Attention>, kAfterAttention>,
    PostNormed<layers::DenseMlp<>, kAfterMlp>>;

}  // namespace lockstep::models::gemma3_text

#endif  // LOCKSTEP_MODELS_GEMMA3_TEXT_GEMMA3_TEXT_H_
