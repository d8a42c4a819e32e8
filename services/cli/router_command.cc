#include "services/cli/router_command.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/attached_model.h"
#include "services/cli/cluster_host.h"
#include "services/cli/flags.h"
#include "services/cli/fronts.h"
#include "services/cli/stop_signals.h"

ABSL_FLAG(std::string, workers, "", "The address of each replica's rank 0");

namespace lockstep {
namespace {

absl::StatusOr<std::vector<std::string>> WorkersFromFlags() {
  const std::string list = absl::GetFlag(FLAGS_workers);
  std::vector<std::string> workers;
  for (const absl::string_view entry : absl::StrSplit(list, ',')) {
    const std::string address(absl::StripAsciiWhitespace(entry));
    RETURN_IF_ERROR(CheckPeerAddress("workers", address));
    if (std::ranges::count(workers, address) > 0) {
      return Invalid("--workers holds %s twice", address);
    }
    workers.push_back(address);
  }
  return workers;
}

}  // namespace

absl::Status RunRouter() {
  Stopwatch stopwatch;
  ASSIGN_OR_RETURN(const std::vector<std::string> workers, WorkersFromFlags());
  ASSIGN_OR_RETURN(const GroupOptions group, GroupOptionsFromFlags());
  ASSIGN_OR_RETURN(const std::unique_ptr<FrontState> state,
                   FrontStateFromFlags());
  ExitOnStopSignals();

  ClusterHost host(state->models);
  ASSIGN_OR_RETURN(const Fronts fronts,
                   Fronts::Listen(*state, host, stopwatch));
  LogInfo("waiting for the workers at %s", absl::StrJoin(workers, ", "));
  ASSIGN_OR_RETURN(const std::unique_ptr<AttachedModel> model,
                   AttachedModel::Connect(
                       *state, workers,
                       std::chrono::steady_clock::now() + group.join_timeout));
  const StopAction on_signal([&] {
    fronts.Shutdown();
    model->Detach();
  });
  RETURN_IF_ERROR(model->Serve());
  fronts.Announce(stopwatch);
  while (true) pause();
}

}  // namespace lockstep
