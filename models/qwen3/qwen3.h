#ifndef LOCKSTEP_MODELS_QWEN3_QWEN3_H_
#define LOCKSTEP_MODELS_QWEN3_QWEN3_H_

#include "absl/status/statusor.h"
#include "models/layers/attention.h"
#include "models/text_config.h"

// What Qwen3 shares with the families that build on it.
namespace lockstep::models::qwen3 {

// Normalizes each query and key head before rotating it.
layers::AttentionSpec Attention(const TextConfig& config, int layer);

absl::StatusOr<TextConfig> CreateConfig(const ConfigReader& json);

}  // namespace lockstep::models::qwen3

#endif  // LOCKSTEP_MODELS_QWEN3_QWEN3_H_
