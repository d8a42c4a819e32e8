#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_MODEL_NAME_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_MODEL_NAME_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace lockstep {

// The hub id for a folder models--OWNER--NAME/snapshots/COMMIT, or else the
// folder's own name.
std::string NameOfModelAt(const std::filesystem::path& folder);

// Whether a client may have a model served as `name`.
absl::Status CheckModelName(std::string_view name);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_MODEL_NAME_H_
