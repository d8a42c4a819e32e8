#ifndef LOCKSTEP_MODELS_HUB_HUB_H_
#define LOCKSTEP_MODELS_HUB_HUB_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "models/hub/model_files.h"  // IWYU pragma: export

namespace lockstep {

// A model's files on this machine.
struct ModelLocation {
  std::string name;  // The hub id, or the folder's own name.
  std::filesystem::path folder;
};

// Finds `model`, which is a folder or else a Hugging Face id with an optional
// "@revision", and downloads into the standard cache what is not there yet.
// Safe to call from several processes at once.
absl::StatusOr<ModelLocation> LocateModel(std::string_view model,
                                          ModelFiles files);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_HUB_HUB_H_
