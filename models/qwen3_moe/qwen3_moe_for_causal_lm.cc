#include "models/layers/moe.h"
#include "models/layers/text_causal_lm.h"
#include "models/qwen3/qwen3.h"
#include "models/registry.h"

namespace lockstep::models::qwen3_moe {
namespace {

struct Config : TextConfig {
  layers::MoeConfig moe;
};

using Layer =
    layers::TextDecoderLayer<layers::GroupedAttention<qwen3::Attention>,
                             layers::MoeOrDenseMlp>;
using Qwen3MoeForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

absl::StatusOr<Config> CreateConfig(const ConfigReader& json) {
  // Unlike Qwen3's, it would hold in every layer, whatever `max_window_layers`.
  ASSIGN_OR_RETURN(const bool sliding, json.Bool("use_sliding_window", false));
  if (sliding) {
    return Invalid(
        "`use_sliding_window` is true; this family has only full attention");
  }
  ASSIGN_OR_RETURN(const TextConfig text,
                   qwen3::CreateConfig(json.WithDefaults(R"({
    "intermediate_size": 6144,
    "num_key_value_heads": 4,
    "max_position_embeddings": 32768})")));
  ASSIGN_OR_RETURN(
      const layers::MoeConfig moe,
      layers::ParseMoeConfig(
          json, text.num_layers,
          {.experts = 128, .experts_per_token = 8, .expert_width = 768}));
  return Config{text, moe};
}

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(qwen3_moe, Qwen3MoeForCausalLM, CreateConfig);

}  // namespace lockstep::models::qwen3_moe
