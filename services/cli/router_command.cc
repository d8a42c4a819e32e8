#include "services/cli/router_command.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "services/cli/cluster_flags.h"
#include "services/cli/flags.h"
#include "services/cli/fleet_flags.h"
#include "services/cli/fronts.h"
#include "services/cli/hosting/attached_model.h"
#include "services/cli/hosting/cluster_host.h"
#include "services/cli/process/stop_signals.h"

ABSL_FLAG(std::string, workers, "", "The address of each replica's rank 0");
ABSL_FLAG(std::string, workers_dns, "",
          "A name whose addresses are the replicas' ranks 0, and their port; "
          "it is looked up every 2 s");

namespace lockstep {
namespace {

absl::StatusOr<std::vector<std::string>> WorkersFromFlags() {
  const std::string list = absl::GetFlag(FLAGS_workers);
  std::vector<std::string> workers;
  if (list.empty()) return workers;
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

absl::StatusOr<FleetOptions> RouterFleetFromFlags() {
  ASSIGN_OR_RETURN(FleetOptions fleet, FleetOptionsFromFlags());
  ASSIGN_OR_RETURN(fleet.workers, WorkersFromFlags());
  ASSIGN_OR_RETURN(fleet.link.credentials, TakeClusterCredentials());
  fleet.dns_name = absl::GetFlag(FLAGS_workers_dns);
  if (fleet.dns_name.empty()) {
    if (fleet.workers.empty()) {
      return Invalid("router needs --workers or --workers-dns");
    }
    return fleet;
  }
  RETURN_IF_ERROR(CheckPeerAddress("workers-dns", fleet.dns_name));
  if (std::ranges::count(fleet.dns_name, ':') != 1 ||
      rpc::IsUnixSocket(fleet.dns_name)) {
    return Invalid(R"(--workers-dns is "%s"; it must be one NAME:PORT)",
                   fleet.dns_name);
  }
  return fleet;
}

absl::StatusOr<std::unique_ptr<AttachedModel>> AwaitWorkers(
    FrontState& state, FleetOptions fleet,
    std::chrono::milliseconds join_timeout) {
  // Long enough for the listed workers that are up to show that they disagree.
  constexpr std::chrono::seconds kPatience{1};
  using Clock = AttachedModel::Clock;
  std::vector<std::string> places = fleet.workers;
  Clock::time_point deadline = Clock::now() + join_timeout;
  if (!fleet.dns_name.empty()) {
    places.push_back(fleet.dns_name);
    deadline = Clock::time_point::max();
  }
  LogInfo("waiting for the workers at %s", absl::StrJoin(places, ", "));
  return AttachedModel::Connect(state, std::move(fleet), deadline, kPatience);
}

}  // namespace

absl::Status RunRouter() {
  Stopwatch stopwatch;
  ASSIGN_OR_RETURN(FleetOptions fleet, RouterFleetFromFlags());
  ASSIGN_OR_RETURN(const GroupOptions group, GroupOptionsFromFlags());
  ASSIGN_OR_RETURN(const auto drain_timeout, DrainTimeoutFromFlags());
  ASSIGN_OR_RETURN(const std::unique_ptr<FrontState> state,
                   FrontStateFromFlags());
  ExitOnStopSignals();

  ClusterHost host(state->models);
  ASSIGN_OR_RETURN(const Fronts fronts,
                   Fronts::Listen(*state, host, stopwatch));
  ASSIGN_OR_RETURN(const std::unique_ptr<AttachedModel> model,
                   AwaitWorkers(*state, std::move(fleet), group.join_timeout));
  const StopAction on_signal([&] {
    fronts.Shutdown();
    model->Detach();
  });
  const DrainAction on_sigterm(drain_timeout,
                               std::bind_front(&Fronts::Drain, &fronts));
  RETURN_IF_ERROR(model->Serve());
  fronts.Announce(stopwatch);
  while (true) pause();
}

}  // namespace lockstep
