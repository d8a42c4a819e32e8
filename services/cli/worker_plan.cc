#include "services/cli/worker_plan.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "services/cli/attached_model.h"
#include "services/cli/command_line.h"
#include "services/cli/flags.h"
#include "services/cli/stopwatch.h"
#include "worker/option_checks.h"

ABSL_FLAG(int, replicas, 1, "Copies of each model, each with --tp processes");

namespace lockstep {
namespace {

std::vector<std::string> WorkerFlags(const WorkerPlan& plan, int replica) {
  constexpr auto kPassedOn = std::to_array<FlagUse>({{"join-timeout"},
                                                     {"step-timeout"},
                                                     {"stream-interval"},
                                                     {"log-level"},
                                                     {"log-format"}});
  std::vector<std::string> flags = GivenFlags(EngineFlags());
  for (std::string& flag : GivenFlags(kPassedOn)) {
    flags.push_back(std::move(flag));
  }
  const auto drop = [&flags](const std::string& start) {
    std::erase_if(flags, [&start](const std::string& flag) {
      return flag.starts_with(start);
    });
  };
  const auto set = [&](const char* name, const auto& value) {
    drop(absl::StrCat("--", name, "="));
    flags.push_back(absl::StrCat("--", name, "=", value));
  };

  const EngineOptions& engine = plan.engine;
  if (engine.device == "cpu") drop("--gpu");
  set("device", engine.device);
  set("threads", engine.threads);
  if (engine.context != 0) set("context", engine.context);
  if (engine.max_running != 0) set("max-running", engine.max_running);
  // The workers get the model's folder, so that none asks the hub.
  set("model", engine.model_folder.native());
  set("model-name", engine.model_name);
  set("replica", replica);
  set("started-together", plan.replicas);
  flags.push_back(plan.metrics_flag);
  return flags;
}

}  // namespace

absl::StatusOr<WorkerPlan> WorkerPlanFromFlags() {
  WorkerPlan plan{.replicas = absl::GetFlag(FLAGS_replicas)};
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

absl::StatusOr<std::vector<std::string>> StartWorkers(const WorkerPlan& plan,
                                                      Supervisor& supervisor) {
  const Stopwatch stopwatch;
  LogInfo("starting workers: --replicas %d --tp %d --threads %d", plan.replicas,
          plan.group.size, plan.engine.threads);
  const auto deadline =
      std::chrono::steady_clock::now() + plan.group.join_timeout;
  std::vector<std::string> addresses(plan.replicas);
  for (int replica = 0; replica < plan.replicas; ++replica) {
    ASSIGN_OR_RETURN(
        addresses[replica],
        supervisor.StartReplica(plan.group.size, WorkerFlags(plan, replica)));
  }
  RETURN_IF_ERROR(supervisor.AwaitReady(deadline));
  LogInfo("the workers loaded in %.2f s", stopwatch.Total());
  return addresses;
}

}  // namespace lockstep
