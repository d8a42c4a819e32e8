#ifndef LOCKSTEP_MODELS_TEXT_ASSETS_H_
#define LOCKSTEP_MODELS_TEXT_ASSETS_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "models/text_config.h"

namespace lockstep {

// Reads those of the tokenizer's files, the chat template and the generation
// defaults that `folder` has.
absl::StatusOr<TextAssets> ReadTextAssets(const std::filesystem::path& folder,
                                          const TextConfig& config);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_TEXT_ASSETS_H_
