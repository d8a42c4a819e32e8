#include "models/layers/text_causal_lm.h"
#include "models/qwen3/qwen3.h"
#include "models/registry.h"

namespace lockstep::models::qwen3 {

layers::AttentionSpec Attention(const TextConfig& config, int layer) {
  layers::AttentionSpec spec = layers::StandardAttentionSpec(config, layer);
  spec.query_norm = config.names.InLayer(layer, "self_attn.q_norm");
  spec.key_norm = config.names.InLayer(layer, "self_attn.k_norm");
  return spec;
}

using Layer = layers::TextDecoderLayer<layers::GroupedAttention<Attention>,
                                       layers::DenseMlp<>>;
using Qwen3ForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

absl::StatusOr<TextConfig> CreateConfig(const ConfigReader& json) {
  ASSIGN_OR_RETURN(TextConfig config, ParseTextConfig(json));
  RETURN_IF_ERROR(ReadAttentionBias(json, config));
  return config;
}

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(qwen3, Qwen3ForCausalLM, CreateConfig);

}  // namespace lockstep::models::qwen3
