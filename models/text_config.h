#ifndef LOCKSTEP_MODELS_TEXT_CONFIG_H_
#define LOCKSTEP_MODELS_TEXT_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

enum class LayerType : uint8_t {
  kFullAttention,
  kSlidingAttention,
  kLinearAttention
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

  std::vector<LayerType> layer_types;  // Empty if all are full attention.
  // The keys that a sliding layer's query sees, its own included.
  int sliding_window = 0;

  ops::NormKind norm_kind = ops::NormKind::kRms;
  float norm_epsilon = 0;
  float norm_weight_offset = 0;  // Added to each stored weight of a norm.
  ops::ActivationKind activation = ops::ActivationKind::kSilu;
  RopeConfig rope;
  std::optional<RopeConfig> sliding_rope;  // If sliding layers have their own.

  float embedding_scale = 1;
  float residual_scale = 1;     // Of each block's output.
  float logit_input_scale = 1;  // Of the output head's input.

  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool tie_word_embeddings = false;
  StackNames names;
  // The class that transformers reads this family's tokenizer.model with. Empty
  // if tokenizer_config.json decides.
  std::string tokenizer_class;
  std::optional<ImageFormat> image_format;  // Set if the model takes images.

  LayerType TypeOf(int layer) const {
    return layer_types.empty() ? LayerType::kFullAttention : layer_types[layer];
  }
};

inline bool IsLinearLayer(const TextConfig& config, int layer) {
  return config.TypeOf(layer) == LayerType::kLinearAttention;
}

// What a family has beyond Llama. A config that asks for more is refused.
struct FamilyFeatures {
  std::vector<LayerType> layer_types;  // Beside full attention.
  bool partial_rotary = false;
  // With another value than kAll, the family reads `sliding_rope` itself.
  RopeOptions::Layers rope_layers = RopeOptions::Layers::kAll;
  double default_rope_theta = 10000;
  std::string activation_key = "hidden_act";
};

// Reads the fields that the Llama-like families share. It leaves the biases
// off, since each family has a rule of its own.
absl::StatusOr<TextConfig> ParseTextConfig(const ConfigReader& json,
                                           const FamilyFeatures& features = {});

// The commonest rule: `attention_bias` gives all four projections a bias.
absl::Status ReadAttentionBias(const ConfigReader& json, TextConfig& config);

// For a config without `layer_types`: every `period`th layer is full attention,
// and the others are `rest`.
std::vector<LayerType> RepeatLayerTypes(int num_layers, int period,
                                        LayerType rest);

// Reads the name of an activation function, as transformers spells it.
absl::StatusOr<ops::ActivationKind> ParseActivation(
    const ConfigReader& json, const std::string& key,
    const std::string& fallback);

// Refuses sizes that are inconsistent, or beyond what the engine handles.
absl::Status CheckSizes(const TextConfig& config);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_TEXT_CONFIG_H_
