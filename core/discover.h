#ifndef LOCKSTEP_CORE_DISCOVER_H_
#define LOCKSTEP_CORE_DISCOVER_H_

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace lockstep {

// A folder that holds a readable config.json and at least one *.safetensors.
// If the config is malformed, what would come from it is blank.
struct DiscoveredModel {
  std::filesystem::path path;  // Absolute.
  std::string model_type;
  int quant_bits = 0;  // These two are 0 for weights that are not quantized.
  int quant_group = 0;
  int num_files = 0;  // Of *.safetensors.
  std::string format = "safetensors";

  bool operator==(const DiscoveredModel&) const = default;
};

struct DiscoverOptions {
  std::stop_token stop;  // Ends the search with Cancelled.
  // If set, a folder that it refuses is no model, and its files stay unread.
  std::function<bool(const std::filesystem::path& folder)> may_read;
};

// Calls `visit` for each model in `root` or below it, until that returns false:
// a folder before its children, and siblings by name. It skips linked and
// unreadable subfolders, but linked files count. It fails if `root` cannot be
// read.
absl::Status Discover(const std::filesystem::path& root,
                      const std::function<bool(DiscoveredModel)>& visit,
                      const DiscoverOptions& options = {});

// All of them.
absl::StatusOr<std::vector<DiscoveredModel>> Discover(
    const std::filesystem::path& root);

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_DISCOVER_H_
