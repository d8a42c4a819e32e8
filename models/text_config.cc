#include "models/text_config.h"

#include <cstdint>
#include <vector>

#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadDim = 1024;
constexpr int kMaxVocabulary = 1 << 22;

absl::Status RequireFullAttention(const ConfigReader& json, int num_layers) {
  ASSIGN_OR_RETURN(const std::vector<std::string> layer_types,
                   json.Strings("layer_types"));
  for (const std::string& type : layer_types) {
    if (type != "full_attention") {
      return Invalid(
          "`layer_types` holds \"%s\"; only full_attention is supported", type);
    }
  }
  ASSIGN_OR_RETURN(const bool sliding, json.Bool("use_sliding_window", false));
  if (!sliding || !layer_types.empty()) return absl::OkStatus();
  // The window applies from this layer on.
  ASSIGN_OR_RETURN(const std::vector<int> first,
                   json.Integers("max_window_layers"));
  if (!first.empty() && first.front() >= num_layers) return absl::OkStatus();
  return Invalid(
      "`use_sliding_window` is true; only full attention is supported");
}

}  // namespace

absl::StatusOr<TextConfig> ParseTextConfig(const ConfigReader& json) {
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
  ASSIGN_OR_RETURN(config.rope,
                   ParseRopeConfig(json, config.head_dim, trained_positions));
  config.max_positions = config.rope.max_positions;
  ASSIGN_OR_RETURN(const double epsilon, json.Positive("rms_norm_eps", 1e-6));
  config.norm_epsilon = static_cast<float>(epsilon);
  ASSIGN_OR_RETURN(config.activation,
                   ParseActivation(json, "hidden_act", "silu"));
  ASSIGN_OR_RETURN(config.tie_word_embeddings,
                   json.Bool("tie_word_embeddings", false));
  RETURN_IF_ERROR(RequireFullAttention(json, config.num_layers));
  return config;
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
