#include "core/discover.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "core/json.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

// A longer file is no model's config, and is not worth parsing to find out.
constexpr uintmax_t kMaxConfigBytes = 16 << 20;

struct FolderListing {
  std::vector<std::filesystem::path> subfolders;  // Sorted, and none a link.
  int weight_files = 0;
};

absl::StatusOr<FolderListing> ListFolder(const std::filesystem::path& folder) {
  FolderListing listing;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end;
       entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (!entry->is_symlink(ignored) && entry->is_directory(ignored)) {
      listing.subfolders.push_back(entry->path());
    } else if (entry->path().native().ends_with(".safetensors") &&
               entry->is_regular_file(ignored)) {
      ++listing.weight_files;
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), folder.native());
  std::ranges::sort(listing.subfolders, {},
                    [](const auto& path) -> auto& { return path.native(); });
  return listing;
}

// 0 unless `object` has a positive int at `key`.
int PositiveMember(const nlohmann::json& object, const char* key) {
  const auto member = object.find(key);
  const bool fits = member != object.end() && member->is_number() &&
                    *member > 0 && *member <= std::numeric_limits<int>::max();
  return fits ? member->get<int>() : 0;
}

void DescribeFromConfig(const nlohmann::json& config, DiscoveredModel& model) {
  const auto type = config.find("model_type");
  if (type != config.end() && type->is_string()) {
    model.model_type = type->get<std::string>();
  }
  for (const char* key : {"quantization", "quantization_config"}) {
    const auto quantization = config.find(key);
    if (quantization == config.end() || !quantization->is_object()) continue;
    model.quant_bits = PositiveMember(*quantization, "bits");
    model.quant_group = PositiveMember(*quantization, "group_size");
    return;
  }
}

// Nothing if the folder has no readable config.
std::optional<DiscoveredModel> DescribeModel(
    const std::filesystem::path& folder, int weight_files) {
  const std::filesystem::path file = folder / "config.json";
  // This fails for all but a regular file. Opening a FIFO would block.
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  if (error) return std::nullopt;

  DiscoveredModel model{.path = folder, .num_files = weight_files};
  if (size > kMaxConfigBytes) return model;
  const absl::StatusOr<nlohmann::json> config = ReadJsonObject(file);
  if (config.ok()) {
    DescribeFromConfig(*config, model);
  } else if (!absl::IsInvalidArgument(config.status())) {
    return std::nullopt;
  }
  return model;
}

}  // namespace

absl::Status Discover(const std::filesystem::path& root,
                      const std::function<bool(DiscoveredModel)>& visit,
                      const DiscoverOptions& options) {
  std::error_code error;
  const std::filesystem::path start = std::filesystem::canonical(root, error);
  if (error) return absl::ErrnoToStatus(error.value(), root.native());

  std::vector<std::filesystem::path> unvisited = {start};  // The next is last.
  while (!unvisited.empty()) {
    if (options.stop.stop_requested()) return absl::CancelledError();
    const std::filesystem::path folder = std::move(unvisited.back());
    unvisited.pop_back();
    const absl::StatusOr<FolderListing> listing = ListFolder(folder);
    if (!listing.ok() && folder == start) return listing.status();
    if (!listing.ok()) continue;
    unvisited.insert(unvisited.end(), listing->subfolders.rbegin(),
                     listing->subfolders.rend());

    if (listing->weight_files == 0) continue;
    if (options.may_read && !options.may_read(folder)) continue;
    std::optional<DiscoveredModel> model =
        DescribeModel(folder, listing->weight_files);
    if (model && !visit(*std::move(model))) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DiscoveredModel>> Discover(
    const std::filesystem::path& root) {
  std::vector<DiscoveredModel> models;
  RETURN_IF_ERROR(Discover(root, [&models](DiscoveredModel model) {
    models.push_back(std::move(model));
    return true;
  }));
  return models;
}

}  // namespace lockstep
