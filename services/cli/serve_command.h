#ifndef LOCKSTEP_SERVICES_CLI_SERVE_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_SERVE_COMMAND_H_

#include "absl/status/status.h"

namespace lockstep {

// `lockstep serve`: starts the models' workers and routes to them, until a
// signal comes or its only model loses them all.
absl::Status RunServe();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_SERVE_COMMAND_H_
