#ifndef LOCKSTEP_SERVICES_CLI_DOCTOR_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_DOCTOR_COMMAND_H_

#include "absl/status/status.h"

namespace lockstep {

// `lockstep doctor`: describes the machine on standard output, and runs each
// kernel against the reference. It fails if one disagrees, or if a device that
// the flags name is not there.
absl::Status RunDoctor();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_DOCTOR_COMMAND_H_
