#include "models/layers/moe_config.h"

#include <algorithm>
#include <string>

#include "core/status_macros.h"
#include "ops/base/experts.h"

namespace lockstep::layers {
namespace {

absl::StatusOr<int> MoeSizeUpTo(const ConfigReader& json,
                                const std::string& key, int fallback,
                                int most) {
  ASSIGN_OR_RETURN(const int size, json.Size(key, fallback));
  if (size <= most) return size;
  return Invalid("`%s` is %d, but must be from 1 to %d", json.Path(key), size,
                 most);
}

// Published checkpoints have the first name, and transformers 5 writes the
// second.
absl::StatusOr<int> ParseExpertCount(const ConfigReader& json, int fallback) {
  ASSIGN_OR_RETURN(const int count, MoeSizeUpTo(json, "num_experts", fallback,
                                                ops::kMaxExperts));
  ASSIGN_OR_RETURN(const int local, MoeSizeUpTo(json, "num_local_experts",
                                                count, ops::kMaxExperts));
  if (local == count || !json.Has("num_experts")) return local;
  return Invalid("`num_experts` is %d, but `num_local_experts` is %d", count,
                 local);
}

absl::StatusOr<std::vector<bool>> ParseSparseLayers(const ConfigReader& json,
                                                    int num_layers) {
  ASSIGN_OR_RETURN(const int step, json.Size("decoder_sparse_step", 1));
  ASSIGN_OR_RETURN(const std::vector<int> dense,
                   json.Integers("mlp_only_layers"));
  std::vector<bool> sparse(num_layers);
  for (int layer = step - 1; layer < num_layers; layer += step) {
    sparse[layer] = true;
  }
  for (const int layer : dense) {
    if (layer < 0) {
      return Invalid("`%s` holds %d, but layers count from 0",
                     json.Path("mlp_only_layers"), layer);
    }
    // A model that was cut down to its first layers may keep the whole list.
    if (layer < num_layers) sparse[layer] = false;
  }
  return sparse;
}

}  // namespace

absl::StatusOr<MoeConfig> ParseMoeConfig(const ConfigReader& json,
                                         int num_layers,
                                         const MoeConfig& defaults) {
  MoeConfig moe;
  ASSIGN_OR_RETURN(moe.experts, ParseExpertCount(json, defaults.experts));
  ASSIGN_OR_RETURN(
      moe.experts_per_token,
      MoeSizeUpTo(json, "num_experts_per_tok", defaults.experts_per_token,
                  std::min(moe.experts, ops::kMaxChoices)));
  // Together the experts are no wider than a dense MLP may be.
  ASSIGN_OR_RETURN(
      moe.expert_width,
      MoeSizeUpTo(json, "moe_intermediate_size", defaults.expert_width,
                  ConfigReader::kMaxSize / moe.experts));
  if (defaults.shared_expert_width > 0) {
    ASSIGN_OR_RETURN(moe.shared_expert_width,
                     json.Size("shared_expert_intermediate_size",
                               defaults.shared_expert_width));
  }
  ASSIGN_OR_RETURN(moe.renormalize,
                   json.Bool("norm_topk_prob", defaults.renormalize));
  ASSIGN_OR_RETURN(moe.sparse_layers, ParseSparseLayers(json, num_layers));
  return moe;
}

}  // namespace lockstep::layers
