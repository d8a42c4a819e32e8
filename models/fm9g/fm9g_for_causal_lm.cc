#include <cmath>

#include "models/fm9g/fm9g_config.h"
#include "models/layers/text_causal_lm.h"
#include "models/registry.h"

namespace lockstep::models::fm9g {
namespace {

using Layer =
    layers::TextDecoderLayer<layers::GroupedAttention<>, layers::DenseMlp<>>;
using Fm9gForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

// FM9G and MiniCPM are Llama with three scaling constants.
absl::StatusOr<TextConfig> CreateConfig(const ConfigReader& given) {
  const ConfigReader json =
      given.WithDefaults(R"({"tie_word_embeddings": true})");
  for (const char* key : {"num_experts", "sparse_config"}) {
    if (json.Has(key)) {
      return Invalid(
          "`%s` is set; only this family's dense models are supported", key);
    }
  }
  ASSIGN_OR_RETURN(TextConfig config, ParseTextConfig(json));
  RETURN_IF_ERROR(ReadAttentionBias(json, config));
  RETURN_IF_ERROR(ReadMupScales(json, config));
  return config;
}

}  // namespace

absl::Status ReadMupScales(const ConfigReader& json, TextConfig& config) {
  const double root_of_depth = std::sqrt(config.num_layers);
  ASSIGN_OR_RETURN(const double embedding, json.Positive("scale_emb", 1));
  ASSIGN_OR_RETURN(const double depth,
                   json.Positive("scale_depth", root_of_depth));
  ASSIGN_OR_RETURN(const double base_width,
                   json.Positive("dim_model_base", config.hidden_size));
  config.embedding_scale = static_cast<float>(embedding);
  config.residual_scale = static_cast<float>(depth / root_of_depth);
  config.logit_input_scale =
      static_cast<float>(base_width / config.hidden_size);
  return absl::OkStatus();
}

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(fm9g, Fm9gForCausalLM, CreateConfig);
LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(fm9g7b, Fm9gForCausalLM, CreateConfig);
LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(minicpm, Fm9gForCausalLM, CreateConfig);

}  // namespace lockstep::models::fm9g
