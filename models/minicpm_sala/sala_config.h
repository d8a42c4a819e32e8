#ifndef LOCKSTEP_MODELS_MINICPM_SALA_SALA_CONFIG_H_
#define LOCKSTEP_MODELS_MINICPM_SALA_SALA_CONFIG_H_

#include <optional>

#include "absl/status/statusor.h"
#include "models/text_config.h"
#include "ops/block_sparsity.h"

namespace lockstep::models::minicpm_sala {

// Lightning layers have the model's query heads and head size.
struct LightningConfig {
  int kv_heads = 0;
  float scale = 1;
  bool qk_norm = false;
  bool rope = false;
  bool output_norm = false;
  bool output_gate = false;
};

struct SparseConfig {
  bool rope = false;
  bool output_gate = false;
  std::optional<ops::BlockSparsity> sparsity;  // Attention is dense without.
};

// In `layer_types`, lightning layers are linear attention, and sparse ones
// full.
struct Config : TextConfig {
  LightningConfig lightning;
  SparseConfig sparse;
};

absl::StatusOr<Config> CreateConfig(const ConfigReader& json);

}  // namespace lockstep::models::minicpm_sala

#endif  // LOCKSTEP_MODELS_MINICPM_SALA_SALA_CONFIG_H_
