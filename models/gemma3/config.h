#ifndef LOCKSTEP_MODELS_GEMMA3_CONFIG_H_
#define LOCKSTEP_MODELS_GEMMA3_CONFIG_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "models/gemma3/vision_config.h"
#include "models/gemma3_text/gemma3_text.h"

namespace lockstep::models::gemma3 {

struct Config : gemma3_text::Config {
  // These two are set, as is `image_format`, if the checkpoint has the tower.
  std::optional<VisionConfig> vision;
  std::string projector;  // What its tensors' names start with.
};

absl::StatusOr<Config> CreateConfig(
    const ConfigReader& json, const WeightSource& weights,
    const absl::StatusOr<ProcessorConfig>& processor);

}  // namespace lockstep::models::gemma3

#endif  // LOCKSTEP_MODELS_GEMMA3_CONFIG_H_
