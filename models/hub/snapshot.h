#ifndef LOCKSTEP_MODELS_HUB_SNAPSHOT_H_
#define LOCKSTEP_MODELS_HUB_SNAPSHOT_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "models/hub/model_files.h"
#include "models/hub/names.h"
#include "models/hub/settings.h"

namespace lockstep::hub {

// Returns the model's snapshot folder, having downloaded what it lacks of the
// files that Lockstep reads. If it lacks none, the network is not touched.
absl::StatusOr<std::filesystem::path> EnsureSnapshot(const Settings& settings,
                                                     const RepoName& name,
                                                     ModelFiles files);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_SNAPSHOT_H_
