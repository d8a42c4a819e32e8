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
#include "services/cli/flags.h"
#include "services/cli/routing.h"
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

absl::Status WaitForever() {
  while (true) pause();
}

}  // namespace

absl::Status RunRouter() {
  Stopwatch stopwatch;
  ASSIGN_OR_RETURN(const std::vector<std::string> workers, WorkersFromFlags());
  ASSIGN_OR_RETURN(const GroupOptions group, GroupOptionsFromFlags());
  ExitOnStopSignals();
  FrontState state;
  FixedHost host;
  ASSIGN_OR_RETURN(
      const std::unique_ptr<RouterServer> router,
      RouterServer::Listen(absl::GetFlag(FLAGS_grpc), state, host));
  LogInfo("listening on %s", router->address());
  LogInfo("waiting for the workers at %s", absl::StrJoin(workers, ", "));
  return Route(state, *router, workers,
               std::chrono::steady_clock::now() + group.join_timeout, stopwatch,
               WaitForever);
}

}  // namespace lockstep
