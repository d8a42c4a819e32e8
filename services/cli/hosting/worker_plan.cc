#include "services/cli/hosting/worker_plan.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/process/stopwatch.h"

namespace lockstep {
namespace {

std::vector<std::string> WorkerFlags(const WorkerPlan& plan, int replica) {
  std::vector<std::string> flags = plan.flags;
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
  return flags;
}

}  // namespace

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
