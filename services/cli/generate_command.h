#ifndef LOCKSTEP_SERVICES_CLI_GENERATE_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_GENERATE_COMMAND_H_

#include <span>
#include <string>

#include "absl/status/status.h"

namespace lockstep {

// `lockstep generate [PROMPT]`: continues the prompt, or else standard input,
// on standard output. `arguments` are those that are not flags.
absl::Status RunGenerate(std::span<const std::string> arguments);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_GENERATE_COMMAND_H_
