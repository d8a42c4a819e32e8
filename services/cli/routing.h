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

// The host of a router whose models are fixed.
class FixedHost final : public ModelHost {
 public:
  absl::StatusOr<Loaded> Load(const LoadRequest&,
                              const std::stop_token&) override {
    return absl::UnimplementedError("LoadModel");
  }
  absl::StatusOr<bool> Close(const std::string&) override { return false; }
  absl::StatusOr<std::vector<DiscoveredModel>> Discover(
      const std::string&, const std::stop_token&) override {
    return absl::UnimplementedError("Discover");
  }
};

// What `router` and `serve` share. Connects to the leaders at `workers` by
// `deadline`, serves them on `router`, and logs a command to try. Then it
// blocks in `await_end`, shuts the router down and returns that call's result.
absl::Status Route(FrontState& state, RouterServer& router,
                   std::span<const std::string> workers,
                   std::chrono::steady_clock::time_point deadline,
                   Stopwatch& stopwatch,
                   const std::function<absl::Status()>& await_end);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_ROUTING_H_
