#ifndef LOCKSTEP_MODELS_TEXT_CONFIG_H_
#define LOCKSTEP_MODELS_TEXT_CONFIG_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/image.h"
#include "models/config_reader.h"
#include "models/rope_config.h"
#include "ops/base/activation.h"
#include "ops/base/norm.h"

namespace lockstep {

// What a checkpoint calls the parts of the decoder stack.
struct StackNames {
  std::string embedding = "model.embed_tokens";
  std::string layers = "model.layers";
  std::string final_norm = "model.norm";
  std::string head = "lm_head";
  // These two are inside a layer.
  std::string attention_norm = "input_layernorm";
  std::string mlp_norm = "post_attention_layernorm";

  std::string InLayer(int layer, const std::string& part) const {
    return layers + "." + std::to_string(layer) + "." + part;
  }
};

// A checked and completed config.json: all that the layers are built from.
struct TextConfig {
  int vocab_size = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  int num_layers = 0;
  int num_heads = 0;
  int num_kv_heads = 0;
  int head_dim = 0;
  int max_positions = 0;

  ops::NormKind norm_kind = ops::NormKind::kRms;
  float norm_epsilon = 0;
  ops::ActivationKind activation = ops::ActivationKind::kSilu;
  RopeConfig rope;

  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool tie_word_embeddings = false;
  StackNames names;
  // The class that transformers reads this family's tokenizer.model with. Empty
  // if tokenizer_config.json decides.
  std::string tokenizer_class;
  std::optional<ImageFormat> image_format;  // Set if the model takes images.
};

// Reads the fields that the Llama-like families share. It leaves the biases
// off, since each family has a rule of its own.
absl::StatusOr<TextConfig> ParseTextConfig(const ConfigReader& json);

// Reads the name of an activation function, as transformers spells it.
absl::StatusOr<ops::ActivationKind> ParseActivation(
    const ConfigReader& json, const std::string& key,
    const std::string& fallback);

// Refuses sizes that are inconsistent, or beyond what the engine handles.
absl::Status CheckSizes(const TextConfig& config);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_TEXT_CONFIG_H_
