#include "services/cli/plan_command.h"

#include <filesystem>
#include <iostream>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/status_macros.h"
#include "models/hub/hub.h"
#include "models/hub/settings.h"
#include "services/cli/flags.h"
#include "services/cli/terminal/table.h"
#include "worker/sharding_plan.h"

namespace lockstep {
namespace {

absl::StatusOr<std::filesystem::path> FindConfig(const std::string& model) {
  std::filesystem::path path = hub::ExpandHome(model);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) return path;
  ASSIGN_OR_RETURN(const ModelLocation location,
                   LocateModel(model, ModelFiles::kWithoutWeights));
  return location.folder / "config.json";
}

TableRow PlanRow(const std::string& rank, const ShardingPlan::Share& share) {
  const auto span = [](ops::Range heads) {
    return heads.size() == 1 ? absl::StrCat(heads.begin)
                             : absl::StrCat(heads.begin, "-", heads.end - 1);
  };
  return {rank,
          span(share.query_heads),
          span(share.kv_heads),
          absl::StrCat(share.weight_bytes),
          absl::StrCat(share.kv_bytes_per_token),
          absl::StrCat(share.state_bytes_per_request)};
}

}  // namespace

absl::Status RunPlan(const std::string& model) {
  ASSIGN_OR_RETURN(const EngineOptions options, EngineOptionsFromFlags());
  ASSIGN_OR_RETURN(const GroupOptions group, GroupOptionsFromFlags());
  ASSIGN_OR_RETURN(const std::filesystem::path file, FindConfig(model));
  ASSIGN_OR_RETURN(const ShardingPlan plan,
                   PlanSharding(file, options, group.size));

  std::vector<TableRow> rows = {{"RANK", "QUERY_HEADS", "KV_HEADS",
                                 "WEIGHT_BYTES", "KV_BYTES_PER_TOKEN",
                                 "STATE_BYTES_PER_REQUEST"}};
  for (int rank = 0; rank < group.size; ++rank) {
    rows.push_back(PlanRow(absl::StrCat(rank), plan.ranks[rank]));
  }
  rows.push_back(PlanRow("all", plan.all));

  std::cout << absl::StreamFormat(
      "%s, %d layers, %.2f GB of %s, %s KV cache, up to %d tokens\n",
      plan.model_type, plan.num_layers,
      static_cast<double>(plan.all.weight_bytes) / 1e9, plan.weights,
      Name(plan.cache_dtype), plan.max_positions);
  return PrintTable(rows);
}

}  // namespace lockstep
