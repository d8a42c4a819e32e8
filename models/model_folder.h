#ifndef LOCKSTEP_MODELS_MODEL_FOLDER_H_
#define LOCKSTEP_MODELS_MODEL_FOLDER_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "models/checkpoint/weight_source.h"
#include "models/registry.h"

namespace lockstep {

// All that a model's folder holds, checked but with no weights read yet.
struct ModelFolder {
  // With `random_weights` only config.json is needed. Errors name the file.
  static absl::StatusOr<ModelFolder> Open(const std::filesystem::path& folder,
                                          bool random_weights);

  // With random weights, from that one file and none beside it.
  static absl::StatusOr<ModelFolder> FromConfig(
      const std::filesystem::path& config_file);

  std::string model_type;
  std::string canonical_config;  // With the processor's, if that is used.
  Architecture architecture;
  std::vector<TokenId> eos_tokens;
  std::unique_ptr<WeightSource> weights;
  TextAssets text_assets;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_MODEL_FOLDER_H_
