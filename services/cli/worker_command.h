#ifndef LOCKSTEP_SERVICES_CLI_WORKER_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_WORKER_COMMAND_H_

#include "absl/status/status.h"

namespace lockstep {

// `lockstep worker`: runs one rank, or --local-ranks of them, until it is told
// to stop or its group fails.
absl::Status RunWorker();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_WORKER_COMMAND_H_
