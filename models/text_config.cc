#include "models/text_config.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadDim = 1024;
constexpr int kMaxVocabulary = 1 << 22;

const char* NameOf(LayerType type) {
  switch (type) {
    case LayerType::kSlidingAttention:
      return "sliding_attention";
    case LayerType::kLinearAttention:
      return "linear_attention";
    case LayerType::kFullAttention:
      break;
  }
  return "full_attention";
}

absl::StatusOr<std::vector<LayerType>> ParseLayerTypes(
    const ConfigReader& json, int num_layers, std::vector<LayerType> known) {
  known.insert(known.begin(), LayerType::kFullAttention);
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   json.Strings("layer_types"));
  std::vector<LayerType> types;
  for (const std::string& name : names) {
    const auto type = std::ranges::find(known, name, NameOf);
    if (type == known.end()) {
      return Invalid(
          "`layer_types` holds \"%s\"; this family has only %s", name,
          absl::StrJoin(known, " and ", [](std::string* out, LayerType one) {
            *out += NameOf(one);
          }));
    }
    types.push_back(*type);
  }
  if (known.size() == 1 || types.empty()) return std::vector<LayerType>();
  // A model that was cut down to its first layers often keeps the whole list.
  if (std::ssize(types) < num_layers) {
    return Invalid(
        "`layer_types` lists %d layers, but `num_hidden_layers` is %d",
        types.size(), num_layers);
  }
  types.resize(num_layers);
  return types;
}

absl::Status RefuseWindowSwitch(const ConfigReader& json, int num_layers) {
  ASSIGN_OR_RETURN(const bool sliding, json.Bool("use_sliding_window", false));
  if (!sliding || json.Has("layer_types")) return absl::OkStatus();
  // The window applies from this layer on.
  ASSIGN_OR_RETURN(const std::vector<int> first,
                   json.Integers("max_window_layers"));
  if (!first.empty() && first.front() >= num_layers) return absl::OkStatus();
  return Invalid(
      "`use_sliding_window` is true; this family has only full attention");
}

}  // namespace

absl::StatusOr<TextConfig> ParseTextConfig(const ConfigReader& json,
                                           const FamilyFeatures& features) {
  TextConfig config;
  ASSIGN_OR_RETURN(config.vocab_size, json.Size("vocab_size"));
  ASSIGN_OR_RETURN(config.hidden_size, json.Size("hidden_size"));
  ASSIGN_OR_RETURN(config.intermediate_size, json.Size("intermediate_size"));
  ASSIGN_OR_RETURN(config.num_layers, json.Size("num_hidden_layers"));
  ASSIGN_OR_RETURN(config.num_heads, json.Size("num_attention_heads"));
  ASSIGN_OR_RETURN(config.num_kv_heads,
                   json.Size("num_key_value_heads", config.num_heads));
  ASSIGN_OR_RETURN(
      config.head_dim,
      json.Size("head_dim", config.hidden_size / config.num_heads));
  ASSIGN_OR_RETURN(const int trained_positions,
                   json.Size("max_position_embeddings", 2048));
  ASSIGN_OR_RETURN(
      config.rope,
      ParseRopeConfig(json, config.head_dim, trained_positions,
                      {features.partial_rotary, features.rope_layers,
                       features.default_rope_theta}));
  config.max_positions = config.rope.max_positions;
  ASSIGN_OR_RETURN(const double epsilon, json.Positive("rms_norm_eps", 1e-6));
  config.norm_epsilon = static_cast<float>(epsilon);
  ASSIGN_OR_RETURN(config.activation,
                   ParseActivation(json, features.activation_key, "silu"));
  ASSIGN_OR_RETURN(config.tie_word_embeddings,
                   json.Bool("tie_word_embeddings", false));
  ASSIGN_OR_RETURN(config.layer_types, ParseLayerTypes(json, config.num_layers,
                                                       features.layer_types));
  RETURN_IF_ERROR(RefuseWindowSwitch(json, config.num_layers));
  // Already here, since a family goes on to compute with these sizes.
  RETURN_IF_ERROR(CheckSizes(config));
  return config;
}

absl::Status ReadAttentionBias(const ConfigReader& json, TextConfig& config) {
  ASSIGN_OR_RETURN(config.qkv_bias, json.Bool("attention_bias", false));
  config.attention_out_bias = config.qkv_bias;
  return absl::OkStatus();
}

std::vector<LayerType> RepeatLayerTypes(int num_layers, int period,
                                        LayerType rest) {
  std::vector<LayerType> types(num_layers, rest);
  for (int layer = period - 1; layer < num_layers; layer += period) {
    types[layer] = LayerType::kFullAttention;
  }
  return types;
}

absl::StatusOr<ops::ActivationKind> ParseActivation(
    const ConfigReader& json, const std::string& key,
    const std::string& fallback) {
  ASSIGN_OR_RETURN(const std::string name, json.String(key, fallback));
  if (name == "silu" || name == "swish") return ops::ActivationKind::kSilu;
  if (name == "gelu") return ops::ActivationKind::kGelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" ||
      name == "gelu_fast") {
    return ops::ActivationKind::kGeluTanh;
  }
  if (name == "relu") return ops::ActivationKind::kRelu;
  return Invalid(
      "`%s` is \"%s\"; the supported activations are silu, gelu, gelu_new and "
      "relu",
      json.Path(key), name);
}

absl::Status CheckSizes(const TextConfig& config) {
  struct Limit {
    const char* what;
    int value;
    int most;
  };
  for (const Limit& limit :
       {Limit{"number of layers", config.num_layers, kMaxLayers},
        Limit{"number of heads", config.num_heads, kMaxHeads},
        Limit{"head size", config.head_dim, kMaxHeadDim},
        Limit{"vocabulary size", config.vocab_size, kMaxVocabulary}}) {
    if (limit.value < 1 || limit.value > limit.most) {
      return Invalid("the %s is %d, but must be from 1 to %d", limit.what,
                     limit.value, limit.most);
    }
  }
  if (config.num_heads % config.num_kv_heads != 0) {
    return Invalid(
        "`num_key_value_heads` (%d) must divide `num_attention_heads` (%d)",
        config.num_kv_heads, config.num_heads);
  }
  return absl::OkStatus();
}

}  // namespace lockstep
