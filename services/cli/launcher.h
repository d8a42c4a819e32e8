#ifndef LOCKSTEP_SERVICES_CLI_LAUNCHER_H_
#define LOCKSTEP_SERVICES_CLI_LAUNCHER_H_

#include "absl/status/status.h"
#include "services/cli/worker_settings.h"

namespace lockstep {

// `lockstep worker --local-ranks N`: finds the model, runs each rank as a
// child, and serves --http for all. It returns once all have stopped in order,
// or with the first failure, which ends the others. Call ExitOnStopSignals()
// first.
absl::Status RunLauncher(WorkerSettings settings);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_LAUNCHER_H_
