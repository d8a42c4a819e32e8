// An absent switch or size of a mixer is as in OpenBMB's release.

#include "models/minicpm_sala/sala_config.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "models/fm9g/fm9g_config.h"
#include "ops/layouts.h"

namespace lockstep::models::minicpm_sala {
namespace {

// Pooling reads every key of each window.
constexpr int kMaxKernelSize = 1024;

absl::StatusOr<std::vector<LayerType>> ParseMixerTypes(const ConfigReader& json,
                                                       int num_layers) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   json.Strings("mixer_types"));
  if (std::ssize(names) != num_layers) {
    return Invalid(
        "`mixer_types` lists %d layers, but `num_hidden_layers` is %d",
        names.size(), num_layers);
  }
  std::vector<LayerType> types;
  for (const std::string& name : names) {
    if (name == "minicpm4") {
      types.push_back(LayerType::kFullAttention);
    } else if (name == "lightning-attn" || name == "lightning_attn" ||
               name == "lightning") {
      types.push_back(LayerType::kLinearAttention);
    } else {
      return Invalid(
          "`mixer_types` holds \"%s\"; this family has only minicpm4 and "
          "lightning-attn",
          name);
    }
  }
  return types;
}

absl::Status RequireOff(const ConfigReader& json, const std::string& key) {
  ASSIGN_OR_RETURN(const bool on, json.Bool(key, false));
  if (!on) return absl::OkStatus();
  return Invalid("`%s` is true; this family supports only false",
                 json.Path(key));
}

absl::Status RequireSize(const ConfigReader& json, const std::string& key,
                         const char* other_key, int other) {
  ASSIGN_OR_RETURN(const int size, json.Size(key, other));
  if (size == other) return absl::OkStatus();
  return Invalid("`%s` (%d) must equal `%s` (%d)", key, size, other_key, other);
}

absl::StatusOr<float> ParseLightningScale(const ConfigReader& json,
                                          int head_dim) {
  ASSIGN_OR_RETURN(const std::string rule,
                   json.String("lightning_scale", "1/sqrt(d)"));
  if (rule == "1/sqrt(d)") return static_cast<float>(1 / std::sqrt(head_dim));
  return rule == "1/d" ? 1 / static_cast<float>(head_dim) : 1;
}

absl::StatusOr<LightningConfig> ParseLightning(const ConfigReader& json,
                                               const TextConfig& text) {
  RETURN_IF_ERROR(
      RequireSize(json, "lightning_nh", "num_attention_heads", text.num_heads));
  RETURN_IF_ERROR(
      RequireSize(json, "lightning_head_dim", "head_dim", text.head_dim));
  RETURN_IF_ERROR(RequireOff(json, "lightning_layerwise_decay"));
  LightningConfig config;
  ASSIGN_OR_RETURN(config.kv_heads, json.Size("lightning_nkv", text.num_heads));
  if (text.num_heads % config.kv_heads != 0) {
    return Invalid(
        "`lightning_nkv` (%d) must divide `num_attention_heads` (%d)",
        config.kv_heads, text.num_heads);
  }
  ASSIGN_OR_RETURN(config.scale, ParseLightningScale(json, text.head_dim));
  ASSIGN_OR_RETURN(config.qk_norm, json.Bool("qk_norm", true));
  ASSIGN_OR_RETURN(config.rope, json.Bool("lightning_use_rope", true));
  ASSIGN_OR_RETURN(config.output_norm, json.Bool("use_output_norm", true));
  ASSIGN_OR_RETURN(config.output_gate, json.Bool("use_output_gate", true));
  return config;
}

// A Size() that may be 0.
absl::StatusOr<int> ParseCount(const ConfigReader& json, const std::string& key,
                               int fallback) {
  const absl::StatusOr<std::vector<int>> given = json.Integers(key);
  if (given.ok() && *given == std::vector{0}) return 0;
  return json.Size(key, fallback);
}

absl::Status CheckSparsity(const ops::BlockSparsity& sparsity, int topk) {
  if (sparsity.kernel_size > kMaxKernelSize) {
    return Invalid("`sparse_config.kernel_size` is %d, but may be at most %d",
                   sparsity.kernel_size, kMaxKernelSize);
  }
  if (sparsity.block_size % ops::kPageTokens != 0) {
    return Invalid(
        "`sparse_config.block_size` is %d, but must be a multiple of %d, the "
        "tokens in a page of the cache",
        sparsity.block_size, ops::kPageTokens);
  }
  if (sparsity.block_size % sparsity.kernel_stride != 0) {
    return Invalid(
        "`sparse_config.kernel_stride` (%d) must divide "
        "`sparse_config.block_size` (%d)",
        sparsity.kernel_stride, sparsity.block_size);
  }
  if (topk <= sparsity.first_blocks) {
    return Invalid(
        "`sparse_config.topk` (%d) must exceed `sparse_config.init_blocks` "
        "(%d), since it counts those and the query's own block",
        topk, sparsity.first_blocks);
  }
  return absl::OkStatus();
}

absl::StatusOr<ops::BlockSparsity> ParseSparsity(const ConfigReader& json) {
  ops::BlockSparsity rules;
  ASSIGN_OR_RETURN(rules.kernel_size, json.Size("kernel_size", 32));
  ASSIGN_OR_RETURN(rules.kernel_stride, json.Size("kernel_stride", 16));
  ASSIGN_OR_RETURN(rules.block_size, json.Size("block_size", 64));
  ASSIGN_OR_RETURN(rules.first_blocks, ParseCount(json, "init_blocks", 1));
  ASSIGN_OR_RETURN(rules.dense_length, ParseCount(json, "dense_len", 8192));
  ASSIGN_OR_RETURN(const int window, ParseCount(json, "window_size", 2048));
  ASSIGN_OR_RETURN(const int topk, json.Size("topk", 64));
  const int window_blocks = window / rules.block_size;
  rules.local_blocks = window_blocks + 1;
  rules.kept_blocks = window_blocks + topk;
  RETURN_IF_ERROR(CheckSparsity(rules, topk));
  return rules;
}

absl::StatusOr<SparseConfig> ParseSparse(const ConfigReader& json) {
  SparseConfig config;
  ASSIGN_OR_RETURN(config.rope, json.Bool("attn_use_rope", false));
  ASSIGN_OR_RETURN(config.output_gate, json.Bool("attn_use_output_gate", true));
  if (!json.Has("sparse_config")) return config;
  ASSIGN_OR_RETURN(const ConfigReader sparse, json.Object("sparse_config"));
  ASSIGN_OR_RETURN(config.sparsity, ParseSparsity(sparse));
  // It selects by the keys before RoPE. Without RoPE those are the cached ones.
  ASSIGN_OR_RETURN(const bool before_rope, sparse.Bool("use_nope", false));
  if (before_rope && config.rope) {
    return Invalid(
        "`sparse_config.use_nope` is not supported with `attn_use_rope`");
  }
  return config;
}

}  // namespace

absl::StatusOr<Config> CreateConfig(const ConfigReader& json) {
  RETURN_IF_ERROR(RequireOff(json, "attention_bias"));
  ASSIGN_OR_RETURN(
      TextConfig text,
      ParseTextConfig(json, {.layer_types = {LayerType::kLinearAttention}}));
  RETURN_IF_ERROR(fm9g::ReadMupScales(json, text));
  ASSIGN_OR_RETURN(text.layer_types, ParseMixerTypes(json, text.num_layers));
  Config config = {std::move(text)};
  if (std::ranges::count(config.layer_types, LayerType::kLinearAttention) > 0) {
    ASSIGN_OR_RETURN(config.lightning, ParseLightning(json, config));
  }
  ASSIGN_OR_RETURN(config.sparse, ParseSparse(json));
  return config;
}

}  // namespace lockstep::models::minicpm_sala
