#ifndef LOCKSTEP_MODELS_LAYERS_MOE_CONFIG_H_
#define LOCKSTEP_MODELS_LAYERS_MOE_CONFIG_H_

#include <vector>

#include "absl/status/statusor.h"
#include "models/config_reader.h"

namespace lockstep::layers {

struct MoeConfig {
  int experts = 0;
  int experts_per_token = 0;
  int expert_width = 0;
  // Of the expert that every token takes. 0 for none.
  int shared_expert_width = 0;
  bool renormalize = false;  // Whether a token's weights add up to 1.
  // For each layer, whether it has experts in place of a dense MLP.
  std::vector<bool> sparse_layers;
};

// Reads the keys of Qwen's mixtures. `defaults` stands for those that are
// absent, and there is a shared expert only if it has one.
absl::StatusOr<MoeConfig> ParseMoeConfig(const ConfigReader& json,
                                         int num_layers,
                                         const MoeConfig& defaults);

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_MOE_CONFIG_H_
