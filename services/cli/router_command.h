#ifndef LOCKSTEP_SERVICES_CLI_ROUTER_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_ROUTER_COMMAND_H_

#include "absl/status/status.h"

namespace lockstep {

// `lockstep router`: routes to its workers until a signal ends the process.
absl::Status RunRouter();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_ROUTER_COMMAND_H_
