#ifndef LOCKSTEP_MODELS_QWEN3_NEXT_QWEN3_NEXT_CONFIG_H_
#define LOCKSTEP_MODELS_QWEN3_NEXT_QWEN3_NEXT_CONFIG_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "models/layers/moe_config.h"
#include "models/text_config.h"

namespace lockstep::models::qwen3_next {

struct DeltaNetSizes {
  // The value heads that share a key head, which has a query too.
  int64_t group() const { return value_heads / key_heads; }

  int key_heads = 0;
  int value_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  int taps = 0;  // Of the convolution.
};

struct Config : TextConfig {
  DeltaNetSizes delta_net;
  layers::MoeConfig moe;
};

absl::StatusOr<Config> CreateConfig(const ConfigReader& file);

}  // namespace lockstep::models::qwen3_next

#endif  // LOCKSTEP_MODELS_QWEN3_NEXT_QWEN3_NEXT_CONFIG_H_
