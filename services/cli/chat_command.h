#ifndef LOCKSTEP_SERVICES_CLI_CHAT_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_CHAT_COMMAND_H_

#include <span>
#include <string>

#include "absl/status/status.h"

namespace lockstep {

// `lockstep chat`: answers each line of standard input, keeping the history.
// `arguments` are those that are not flags, and there must be none.
absl::Status RunChat(std::span<const std::string> arguments);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CHAT_COMMAND_H_
