#ifndef LOCKSTEP_MODELS_HUB_SETTINGS_H_
#define LOCKSTEP_MODELS_HUB_SETTINGS_H_

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::hub {

// What the environment says about the hub, read as huggingface_hub reads it.
struct Settings {
  static absl::StatusOr<Settings> FromEnvironment();

  std::string endpoint;  // With no final slash.
  std::filesystem::path cache;
  bool offline = false;
  std::string token;      // Empty if there is none.
  std::string ca_file;    // Empty for the system's.
  std::string ca_folder;  // Likewise.
  // How long a server may stay silent.
  std::chrono::seconds stall_timeout{30};
};

// `path` with a leading "~" replaced by the home folder.
std::filesystem::path ExpandHome(std::string_view path);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_SETTINGS_H_
