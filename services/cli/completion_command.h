#ifndef LOCKSTEP_SERVICES_CLI_COMPLETION_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_COMPLETION_COMMAND_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "services/cli/command_line.h"

namespace lockstep {

// `lockstep completion SHELL`: prints a script that completes `commands`.
absl::Status RunCompletion(std::span<const Command> commands,
                           std::span<const std::string> arguments);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_COMPLETION_COMMAND_H_
