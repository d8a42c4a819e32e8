#ifndef LOCKSTEP_SERVICES_CLI_ROUTING_H_
#define LOCKSTEP_SERVICES_CLI_ROUTING_H_

#include <chrono>
#include <functional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "services/cli/stopwatch.h"
#include "services/router/router_server.h"

namespace lockstep {

// What `router` and `serve` share. Connects to the leaders at `workers` by
// `deadline`, serves them on `router`, and logs a command to try. Then it
// blocks in `await_end`, shuts the router down and returns that call's result.
absl::Status Route(RouterServer& router, std::span<const std::string> workers,
                   std::chrono::steady_clock::time_point deadline,
                   Stopwatch& stopwatch,
                   const std::function<absl::Status()>& await_end);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_ROUTING_H_
