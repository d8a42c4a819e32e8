#ifndef LOCKSTEP_SERVICES_CLI_SERVE_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_SERVE_COMMAND_H_

#include "absl/status/status.h"

namespace lockstep {

// `lockstep serve`: starts the models' workers and routes to them, until a
// signal ends the process.
absl::Status RunServe();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_SERVE_COMMAND_H_
