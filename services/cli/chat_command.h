#ifndef LOCKSTEP_SERVICES_CLI_CHAT_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_CHAT_COMMAND_H_

#include "absl/status/status.h"

namespace lockstep {

// `lockstep chat`: answers each line of standard input, keeping the history.
absl::Status RunChat();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CHAT_COMMAND_H_
