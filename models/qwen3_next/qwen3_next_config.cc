#include "models/qwen3_next/qwen3_next_config.h"

#include "core/status_macros.h"
#include "ops/base/causal_convolution.h"

namespace lockstep::models::qwen3_next {
namespace {

constexpr const char* kDefaults = R"({
  "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632,
  "num_hidden_layers": 48, "num_attention_heads": 16, "num_key_value_heads": 2,
  "head_dim": 256, "max_position_embeddings": 32768,
  "partial_rotary_factor": 0.25, "full_attention_interval": 4,
  "linear_num_key_heads": 16, "linear_num_value_heads": 32,
  "linear_key_head_dim": 128, "linear_value_head_dim": 128,
  "linear_conv_kernel_dim": 4})";

absl::StatusOr<DeltaNetSizes> ParseDeltaNetSizes(const ConfigReader& json) {
  const auto size = [&](const char* key,
                        int most = 1024) -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const int value, json.Size(key));
    if (value <= most) return value;
    return Invalid("`%s` is %d, but must be at most %d", key, value, most);
  };
  DeltaNetSizes sizes;
  ASSIGN_OR_RETURN(sizes.key_heads, size("linear_num_key_heads"));
  ASSIGN_OR_RETURN(sizes.value_heads, size("linear_num_value_heads"));
  // A GPU holds no longer keys, and would say so only in the first step.
  ASSIGN_OR_RETURN(sizes.key_dim, size("linear_key_head_dim", 256));
  ASSIGN_OR_RETURN(sizes.value_dim, size("linear_value_head_dim"));
  ASSIGN_OR_RETURN(sizes.taps, size("linear_conv_kernel_dim",
                                    ops::CausalConvolution::kMaxTaps));
  if (sizes.value_heads % sizes.key_heads != 0) {
    return Invalid(
        "`linear_num_key_heads` (%d) must divide `linear_num_value_heads` (%d)",
        sizes.key_heads, sizes.value_heads);
  }
  return sizes;
}

}  // namespace

absl::StatusOr<Config> CreateConfig(const ConfigReader& file) {
  const ConfigReader json = file.WithDefaults(kDefaults);
  ASSIGN_OR_RETURN(
      const TextConfig text,
      ParseTextConfig(json, {.layer_types = {LayerType::kLinearAttention},
                             .partial_rotary = true}));
  Config config = {text};
  if (config.activation != ops::ActivationKind::kSilu) {
    return Invalid("`hidden_act` must be silu, which the convolution applies");
  }
  if (config.layer_types.empty()) {
    ASSIGN_OR_RETURN(const int period, json.Size("full_attention_interval"));
    config.layer_types = RepeatLayerTypes(config.num_layers, period,
                                          LayerType::kLinearAttention);
  }
  config.norm_weight_offset = 1;
  RETURN_IF_ERROR(ReadAttentionBias(json, config));
  ASSIGN_OR_RETURN(config.delta_net, ParseDeltaNetSizes(json));
  ASSIGN_OR_RETURN(config.moe,
                   layers::ParseMoeConfig(json, config.num_layers,
                                          {.experts = 512,
                                           .experts_per_token = 10,
                                           .expert_width = 512,
                                           .shared_expert_width = 512,
                                           .renormalize = true}));
  return config;
}

}  // namespace lockstep::models::qwen3_next
