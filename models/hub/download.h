#ifndef LOCKSTEP_MODELS_HUB_DOWNLOAD_H_
#define LOCKSTEP_MODELS_HUB_DOWNLOAD_H_

#include <string>

#include "absl/status/status.h"
#include "models/hub/listing.h"
#include "models/hub/remote_repo.h"
#include "models/hub/repo_cache.h"

namespace lockstep::hub {

// Puts `file` at `path` in the snapshot of `commit`, downloading it unless a
// blob holds it already. It appears only once its size and hash are right;
// until then it grows in HASH.incomplete, from which a later call resumes.
absl::Status Download(RemoteRepo& remote, const RepoCache& cache,
                      const std::string& commit, const std::string& path,
                      const RemoteFile& file);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_DOWNLOAD_H_
