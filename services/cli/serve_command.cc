#include "services/cli/serve_command.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/flags/flag.h"
#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "services/cli/cluster_flags.h"
#include "services/cli/command_line.h"
#include "services/cli/flags.h"
#include "services/cli/fleet_flags.h"
#include "services/cli/fronts.h"
#include "services/cli/hosting/local_host.h"
#include "services/cli/process/metrics_hub.h"
#include "services/cli/process/stop_signals.h"
#include "services/cli/worker_settings.h"
#include "worker/option_checks.h"

ABSL_FLAG(std::string, model_root, "",
          "A folder whose models an administrator may discover and load");
ABSL_FLAG(int, replicas, 1, "Copies of each model, each with --tp processes");
ABSL_FLAG(int, max_models, 8, "The most models that are served or loading");

namespace lockstep {
namespace {

using StartupModel = LocalHost::StartupModel;

// It names no model yet.
absl::StatusOr<WorkerPlan> WorkerPlanFromFlags() {
  WorkerPlan plan{.replicas = absl::GetFlag(FLAGS_replicas),
                  .flags = FlagsForChildWorkers()};
  RETURN_IF_ERROR(CheckRange("replicas", plan.replicas, 1, kMaxReplicas));
  ASSIGN_OR_RETURN(plan.group, GroupOptionsFromFlags());
  ASSIGN_OR_RETURN(plan.fleet, FleetOptionsFromFlags());
  const int ranks = plan.replicas * plan.group.size;
  ASSIGN_OR_RETURN(plan.engine, EngineOptionsFromFlags(0, ranks));
  if (plan.engine.threads == 0) {
    plan.engine.threads = std::max(1, UsableCores() / ranks);
  }
  return plan;
}

// They are not located yet, and a name is empty unless it was given.
absl::StatusOr<std::vector<StartupModel>> StartupModelsFromFlags(
    int max_models) {
  const std::vector<std::string> paths = GivenValues("model");
  std::vector<std::string> names = GivenValues("model-name");
  if (std::ssize(paths) > max_models) {
    return Invalid("--model is given %d times, but --max-models is %d",
                   paths.size(), max_models);
  }
  if (paths.size() == 1) names = {absl::GetFlag(FLAGS_model_name)};
  if (names.empty()) names.resize(paths.size());
  if (names.size() != paths.size()) {
    return Invalid("give --model-name for each --model, in order, or for none");
  }
  std::vector<StartupModel> models;
  models.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    models.push_back({.given = paths[i], .name = names[i]});
  }
  return models;
}

absl::Status LocateStartupModels(std::vector<StartupModel>& models,
                                 Stopwatch& stopwatch) {
  for (StartupModel& model : models) {
    ASSIGN_OR_RETURN(model.location, LocateModelForEngine(model.given));
    ASSIGN_OR_RETURN(model.name, ChooseModelName(model.name, model.location));
    if (std::ranges::count(models, model.name, &StartupModel::name) > 1) {
      return Invalid(
          R"(two models are named "%s"; tell them apart with --model-name)",
          model.name);
    }
    LogInfo("found the model in %.2f s: %s", stopwatch.Lap(),
            model.location.folder.native());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunServe() {
  constexpr int kMostModels = 1024;
  Stopwatch stopwatch;
  const int max_models = absl::GetFlag(FLAGS_max_models);
  RETURN_IF_ERROR(CheckRange("max-models", max_models, 1, kMostModels));
  ASSIGN_OR_RETURN(std::vector<StartupModel> models,
                   StartupModelsFromFlags(max_models));
  ASSIGN_OR_RETURN(WorkerPlan plan, WorkerPlanFromFlags());
  ASSIGN_OR_RETURN(ModelRoots roots,
                   ModelRoots::Open(GivenValues("model-root")));
  ASSIGN_OR_RETURN(const std::unique_ptr<FrontState> state,
                   FrontStateFromFlags());
  ASSIGN_OR_RETURN(const auto drain_timeout, DrainTimeoutFromFlags());
  // Its own workers would inherit the token, and demand it of this router.
  unsetenv(kClusterTokenVariable);
  ASSIGN_OR_RETURN(const std::unique_ptr<MetricsHub> hub, MetricsHub::Open());
  plan.flags.push_back(hub->worker_flag());
  ExitOnStopSignals();

  LocalHost host(*state, std::move(plan), std::move(roots), max_models);
  ASSIGN_OR_RETURN(const Fronts fronts,
                   Fronts::Listen(*state, host, stopwatch));
  const auto shut_down = [&] {
    fronts.Shutdown();
    host.Shutdown();
  };
  const absl::Cleanup on_return = shut_down;
  const StopAction on_signal(shut_down);
  const DrainAction on_sigterm(drain_timeout,
                               std::bind_front(&Fronts::Drain, &fronts));

  RETURN_IF_ERROR(LocateStartupModels(models, stopwatch));
  RETURN_IF_ERROR(host.Start(std::move(models)));
  fronts.Announce(stopwatch);
  while (true) pause();
}

}  // namespace lockstep
