#include <cmath>

#include "models/gemma3_text/gemma3_text.h"
#include "models/qwen3/qwen3.h"
#include "models/registry.h"

namespace lockstep::models::gemma3_text {
namespace {

using Gemma3ForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

// The published configs leave out whatever equals these.
constexpr const char* kDefaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
  "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
  "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
  "max_position_embeddings": 131072, "tie_word_embeddings": true,
  "query_pre_attn_scalar": 256, "sliding_window": 4096})";

absl::Status RefuseVariants(const ConfigReader& json) {
  for (const char* key :
       {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (json.Has(key)) return Invalid("`%s` is not supported", key);
  }
  ASSIGN_OR_RETURN(const bool encoder,
                   json.Bool("use_bidirectional_attention", false));
  if (!encoder) return absl::OkStatus();
  return Invalid(
      "`use_bidirectional_attention` is true, so this model generates no text");
}

absl::Status ReadLocalLayers(const ConfigReader& json, Config& config) {
  if (config.layer_types.empty()) {
    ASSIGN_OR_RETURN(const int period, json.Size("sliding_window_pattern", 6));
    config.layer_types = RepeatLayerTypes(config.num_layers, period,
                                          LayerType::kSlidingAttention);
  }
  ASSIGN_OR_RETURN(config.sliding_window, json.Size("sliding_window"));
  ASSIGN_OR_RETURN(config.sliding_rope,
                   ParseRopeConfig(json, config.head_dim, config.max_positions,
                                   {.layers = RopeOptions::Layers::kSliding}));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Config> CreateConfig(const ConfigReader& given) {
  const ConfigReader json = given.WithDefaults(kDefaults);
  RETURN_IF_ERROR(RefuseVariants(json));
  ASSIGN_OR_RETURN(
      const TextConfig text,
      ParseTextConfig(json, {.layer_types = {LayerType::kSlidingAttention},
                             .rope_layers = RopeOptions::Layers::kFull,
                             .default_rope_theta = 1e6,
                             .activation_key = "hidden_activation"}));
  Config config = {text};
  // Gemma's length already counts its linear scaling in.
  ASSIGN_OR_RETURN(config.max_positions, json.Size("max_position_embeddings"));
  RETURN_IF_ERROR(ReadLocalLayers(json, config));
  ASSIGN_OR_RETURN(const double scalar, json.Positive("query_pre_attn_scalar"));
  config.attention_scale = static_cast<float>(1 / std::sqrt(scalar));
  RETURN_IF_ERROR(ReadAttentionBias(json, config));
  config.embedding_scale = static_cast<float>(std::sqrt(config.hidden_size));
  config.norm_weight_offset = 1;
  config.tokenizer_class = "GemmaTokenizer";
  config.names.mlp_norm = "pre_feedforward_layernorm";
  return config;
}

layers::AttentionSpec Attention(const Config& config, int layer) {
  layers::AttentionSpec spec = qwen3::Attention(config, layer);
  spec.scale = config.attention_scale;
  return spec;
}

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(gemma3_text, Gemma3ForCausalLM, CreateConfig);

}  // namespace lockstep::models::gemma3_text
