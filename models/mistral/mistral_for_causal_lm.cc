#include "models/layers/text_causal_lm.h"
#include "models/registry.h"

namespace lockstep::models::mistral {
namespace {

using Layer =
    layers::TextDecoderLayer<layers::GroupedAttention<>, layers::DenseMlp<>>;
using MistralForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

// Mistral is Llama with a sliding window, which a null switches off.
absl::StatusOr<TextConfig> CreateConfig(const ConfigReader& given) {
  const ConfigReader json = given.WithDefaults(R"({
    "num_key_value_heads": 8, "max_position_embeddings": 131072,
    "sliding_window": 4096})");
  ASSIGN_OR_RETURN(
      TextConfig config,
      ParseTextConfig(json, {.layer_types = {LayerType::kSlidingAttention}}));
  config.tokenizer_class = "TokenizersBackend";
  if (!json.Has("sliding_window")) return config;
  ASSIGN_OR_RETURN(config.sliding_window, json.Size("sliding_window"));
  // transformers reads a file that lists the layers as its Ministral.
  if (config.layer_types.empty()) {
    config.layer_types.assign(config.num_layers, LayerType::kSlidingAttention);
  }
  return config;
}

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(mistral, MistralForCausalLM, CreateConfig);

}  // namespace lockstep::models::mistral
