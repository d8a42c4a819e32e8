#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_MODEL_ROOTS_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_MODEL_ROOTS_H_

#include <filesystem>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/discover.h"
#include "models/hub/hub.h"

namespace lockstep {

// The folders that clients may reach. No answer depends on what exists outside
// them. Immutable and thread-safe.
class ModelRoots {
 public:
  static absl::StatusOr<ModelRoots> Open(std::span<const std::string> folders);

  // The folder at `path`, which is absolute or relative to the first root that
  // has it. PermissionDenied if `path` is spelled so that it leaves the roots,
  // and NotFound if it is absent or a link leads it out of them.
  absl::StatusOr<ModelLocation> Locate(const std::string& path) const;

  // Fails unless all that `folder` holds is files and folders within the roots.
  // A checkpoint may name any file in its folder as a shard, so all count.
  absl::Status CheckFiles(const std::filesystem::path& folder) const;

  // The models at `path` or below it, or in all roots if it is empty, without
  // those that CheckFiles() refuses.
  absl::StatusOr<std::vector<DiscoveredModel>> Discover(
      const std::string& path, const std::stop_token& stop) const;

 private:
  struct Root {
    std::filesystem::path given;  // Absolute, and perhaps through links.
    std::filesystem::path real;
  };

  // Where `path` really is. Empty if it is absent or outside the roots.
  std::filesystem::path Resolve(const std::filesystem::path& path) const;
  std::filesystem::path Descend(std::filesystem::path folder,
                                const std::filesystem::path& relative) const;

  std::vector<Root> roots_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_MODEL_ROOTS_H_
