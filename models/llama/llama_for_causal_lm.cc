#include "models/layers/text_causal_lm.h"
#include "models/registry.h"

namespace lockstep::models::llama {
namespace {

using Layer =
    layers::TextDecoderLayer<layers::GroupedAttention<>, layers::DenseMlp<>>;
using LlamaForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

absl::StatusOr<TextConfig> CreateConfig(const ConfigReader& json) {
  ASSIGN_OR_RETURN(TextConfig config, ParseTextConfig(json));
  RETURN_IF_ERROR(ReadAttentionBias(json, config));
  ASSIGN_OR_RETURN(config.mlp_bias, json.Bool("mlp_bias", false));
  return config;
}

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(llama, LlamaForCausalLM, CreateConfig);

}  // namespace lockstep::models::llama
