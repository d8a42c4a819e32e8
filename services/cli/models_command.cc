#include "services/cli/models_command.h"

#include <filesystem>
#include <set>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/discover.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "models/hub/settings.h"
#include "services/cli/command_line.h"
#include "services/cli/hosting/model_name.h"
#include "services/cli/plan_command.h"
#include "services/cli/terminal/table.h"

ABSL_FLAG(
    std::string, plan, "",
    "Show what each rank of this model would hold, from its config.json alone");

namespace lockstep {
namespace {

std::string DescribeQuantization(const DiscoveredModel& model) {
  if (model.quant_bits == 0) return "-";
  std::string text = absl::StrCat(model.quant_bits, "-bit");
  if (model.quant_group != 0) absl::StrAppend(&text, "/", model.quant_group);
  return text;
}

// Logs why, if there are none.
absl::StatusOr<std::vector<DiscoveredModel>> DiscoverInHubCache() {
  ASSIGN_OR_RETURN(const auto settings, hub::Settings::FromEnvironment());
  auto models = Discover(settings.cache);
  if (absl::IsNotFound(models.status())) models.emplace();
  if (models.ok() && models->empty()) {
    LogInfo(
        "the Hugging Face cache, %s, holds no models; name a folder, or "
        "download one with `lockstep serve --model HUB_ID`",
        settings.cache.native());
  }
  return models;
}

// Likewise.
absl::StatusOr<std::vector<DiscoveredModel>> DiscoverInFolders(
    std::span<const std::string> folders) {
  std::vector<DiscoveredModel> models;
  std::set<std::filesystem::path> seen;
  for (const std::string& folder : folders) {
    RETURN_IF_ERROR(
        Discover(hub::ExpandHome(folder), [&](DiscoveredModel model) {
          if (seen.insert(model.path).second)
            models.push_back(std::move(model));
          return true;
        }));
  }
  if (models.empty()) {
    LogInfo(
        "no models in %s; a model is a folder with config.json and at least "
        "one *.safetensors file",
        absl::StrJoin(folders, ", "));
  }
  return models;
}

}  // namespace

absl::Status RunModels(std::span<const std::string> folders) {
  if (IsGiven("plan")) {
    if (folders.empty()) return RunPlan(absl::GetFlag(FLAGS_plan));
    return Invalid("--plan takes one model, and no other folder");
  }
  if (IsGiven("tp") || IsGiven("quantize") || IsGiven("kv-cache-dtype")) {
    return Invalid("--tp, --quantize and --kv-cache-dtype need --plan");
  }
  ASSIGN_OR_RETURN(
      const std::vector<DiscoveredModel> models,
      folders.empty() ? DiscoverInHubCache() : DiscoverInFolders(folders));
  if (models.empty()) return absl::OkStatus();

  std::vector<TableRow> rows = {{"NAME", "TYPE", "QUANT", "FILES", "PATH"}};
  for (const DiscoveredModel& model : models) {
    rows.push_back({NameOfModelAt(model.path),
                    model.model_type.empty() ? "?" : model.model_type,
                    DescribeQuantization(model), absl::StrCat(model.num_files),
                    model.path});
  }
  return PrintTable(rows);
}

}  // namespace lockstep
