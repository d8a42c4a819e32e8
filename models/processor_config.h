#ifndef LOCKSTEP_MODELS_PROCESSOR_CONFIG_H_
#define LOCKSTEP_MODELS_PROCESSOR_CONFIG_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "models/config_reader.h"

namespace lockstep {

// How a model's folder says that inputs other than text are prepared.
struct ProcessorConfig {
  // Some settings, which have no fields if the folder lacks their file.
  struct Part {
    ConfigReader json;
    std::string file;  // For errors to name.
  };

  // Reads processor_config.json and preprocessor_config.json. As in
  // transformers, the first one's `image_processor` overrides the second.
  static absl::StatusOr<ProcessorConfig> Load(
      const std::filesystem::path& folder);

  Part processor;
  Part images;
  std::string canonical;  // All of it, as ConfigReader::Canonical() spells it.
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_PROCESSOR_CONFIG_H_
