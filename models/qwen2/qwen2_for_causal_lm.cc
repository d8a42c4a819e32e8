#include "models/layers/text_causal_lm.h"
#include "models/registry.h"

namespace lockstep::models::qwen2 {
namespace {

using Layer =
    layers::TextDecoderLayer<layers::GroupedAttention<>, layers::DenseMlp<>>;
using Qwen2ForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

// Qwen2 is Llama with a bias on the queries, keys and values alone.
absl::StatusOr<TextConfig> CreateConfig(const ConfigReader& json) {
  ASSIGN_OR_RETURN(TextConfig config, ParseTextConfig(json));
  config.qkv_bias = true;
  return config;
}

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(qwen2, Qwen2ForCausalLM, CreateConfig);

}  // namespace lockstep::models::qwen2
