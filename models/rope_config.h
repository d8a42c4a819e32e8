#ifndef LOCKSTEP_MODELS_ROPE_CONFIG_H_
#define LOCKSTEP_MODELS_ROPE_CONFIG_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "models/config_reader.h"

namespace lockstep {

// Rotary position embedding, with any scaling already applied.
struct RopeConfig {
  std::vector<float> frequencies;  // Radians a position, for each pair.
  float amplitude = 1;             // Multiplies the sines and cosines.
  int max_positions = 0;           // Scaling may reach past the model's own.

  // LongRoPE has other frequencies for a context past `short_context`.
  std::vector<float> long_frequencies;
  int short_context = 0;

  // The context is the one that is asked for at load, and not a sequence's
  // length, so that cached keys stay valid as the sequence grows.
  bool IsLong(int context) const {
    return !long_frequencies.empty() && context > short_context;
  }
  const std::vector<float>& FrequenciesFor(int context) const {
    return IsLong(context) ? long_frequencies : frequencies;
  }
};

// What a family's RoPE can do, and which layers are asked about.
struct RopeOptions {
  enum class Layers : uint8_t { kAll, kFull, kSliding };

  bool partial = false;  // Whether it may cover only the start of a head.
  Layers layers = Layers::kAll;
  double default_theta = 10000;
};

// Reads `rope_parameters`, or the older `rope_theta`, `rope_scaling` and
// `rope_local_base_freq`. Knows the types default, linear, llama3, yarn and
// longrope.
absl::StatusOr<RopeConfig> ParseRopeConfig(const ConfigReader& json,
                                           int head_dim, int max_positions,
                                           const RopeOptions& options = {});

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_ROPE_CONFIG_H_
