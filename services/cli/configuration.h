#ifndef LOCKSTEP_SERVICES_CLI_CONFIGURATION_H_
#define LOCKSTEP_SERVICES_CLI_CONFIGURATION_H_

#include <span>

#include "absl/status/status.h"
#include "services/cli/command_line.h"

namespace lockstep {

// Sets the flags that the command line left alone from LOCKSTEP_<FLAG>, and
// those that are left then from the file of --config. It does nothing unless
// `command`, one of `commands`, is configurable.
//
// It removes those variables, so that a worker does not take its parent's
// --http for its own. Call it before any thread starts.
absl::Status ApplyConfiguration(std::span<const Command> commands,
                                const Command& command);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CONFIGURATION_H_
