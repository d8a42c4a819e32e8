#ifndef LOCKSTEP_SERVICES_CLI_FLEET_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_FLEET_FLAGS_H_

#include "absl/status/statusor.h"
#include "services/router/replicas/fleet.h"

// How `serve` and `router` treat the replicas that they call.
namespace lockstep {

// --worker-timeout and --failover-timeout. It names no workers yet.
absl::StatusOr<FleetOptions> FleetOptionsFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_FLEET_FLAGS_H_
