#include "services/cli/serve_command.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "services/cli/command_line.h"
#include "services/cli/flags.h"
#include "services/cli/routing.h"
#include "services/cli/stop_signals.h"
#include "services/cli/supervisor.h"
#include "worker/option_checks.h"

ABSL_FLAG(int, replicas, 1, "Copies of the model, each with --tp processes");

namespace lockstep {
namespace {

// The workers have said that they are ready, so this passes only if one has
// died.
constexpr std::chrono::seconds kConnectTimeout{10};

// The workers get the model's folder, so that none asks the hub again.
std::vector<std::string> WorkerFlags(const EngineOptions& options, int replica,
                                     int replicas) {
  constexpr auto kPassedOn = std::to_array<FlagUse>(
      {{"join-timeout"}, {"step-timeout"}, {"log-level"}});
  std::vector<std::string> flags = GivenFlags(EngineFlags());
  for (std::string& flag : GivenFlags(kPassedOn)) {
    flags.push_back(std::move(flag));
  }
  flags.push_back("--model=" + options.model_folder.native());
  flags.push_back("--model-name=" + options.model_name);
  flags.push_back("--replica=" + std::to_string(replica));
  flags.push_back("--started-together=" + std::to_string(replicas));
  return flags;
}

// Returns the address of each replica, once all serve.
absl::StatusOr<std::vector<std::string>> StartWorkers(
    Supervisor& supervisor, int replicas, const GroupOptions& group,
    const EngineOptions& options) {
  if (options.threads == 0) {
    absl::SetFlag(&FLAGS_threads,
                  std::max(1, UsableCores() / (replicas * group.size)));
  }
  LogInfo("starting workers: --replicas %d --tp %d --threads %d", replicas,
          group.size, absl::GetFlag(FLAGS_threads));
  const auto deadline = std::chrono::steady_clock::now() + group.join_timeout;
  std::vector<std::string> addresses(replicas);
  for (int replica = 0; replica < replicas; ++replica) {
    ASSIGN_OR_RETURN(addresses[replica],
                     supervisor.StartReplica(
                         group.size, WorkerFlags(options, replica, replicas)));
  }
  RETURN_IF_ERROR(supervisor.AwaitReady(deadline));
  return addresses;
}

}  // namespace

absl::Status RunServe() {
  Stopwatch stopwatch;
  const int replicas = absl::GetFlag(FLAGS_replicas);
  RETURN_IF_ERROR(CheckRange("replicas", replicas, 1, kMaxReplicas));
  ASSIGN_OR_RETURN(const GroupOptions group, GroupOptionsFromFlags());
  ASSIGN_OR_RETURN(EngineOptions options,
                   EngineOptionsFromFlags(0, replicas * group.size));
  ExitOnStopSignals();

  FrontState state;
  FixedHost host;
  ASSIGN_OR_RETURN(
      const std::unique_ptr<RouterServer> router,
      RouterServer::Listen(absl::GetFlag(FLAGS_grpc), state, host));
  LogInfo("listening on %s after %.2f s", router->address(), stopwatch.Lap());
  RETURN_IF_ERROR(LocateModelFromFlags(options));
  LogInfo("found the model in %.2f s: %s", stopwatch.Lap(),
          options.model_folder.native());

  Supervisor supervisor;
  const StopAction kill_workers([&supervisor] { supervisor.KillAll(); });
  ASSIGN_OR_RETURN(const std::vector<std::string> workers,
                   StartWorkers(supervisor, replicas, group, options));
  LogInfo("the workers loaded in %.2f s", stopwatch.Lap());
  return Route(state, *router, workers,
               std::chrono::steady_clock::now() + kConnectTimeout, stopwatch,
               [&supervisor] { return supervisor.AwaitEnd(); });
}

}  // namespace lockstep
