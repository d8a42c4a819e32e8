#ifndef LOCKSTEP_MODELS_ROPE_CONFIG_H_
#define LOCKSTEP_MODELS_ROPE_CONFIG_H_

#include <vector>

#include "absl/status/statusor.h"
#include "models/config_reader.h"

namespace lockstep {

// Rotary position embedding, with any scaling already applied.
struct RopeConfig {
  std::vector<float> frequencies;  // Radians a position, for each pair.
  float amplitude = 1;             // Multiplies the sines and cosines.
  int max_positions = 0;           // Scaling may reach past the model's own.
};

// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`. Knows
// the types default, linear, llama3 and yarn.
absl::StatusOr<RopeConfig> ParseRopeConfig(const ConfigReader& json,
                                           int head_dim, int max_positions);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_ROPE_CONFIG_H_
