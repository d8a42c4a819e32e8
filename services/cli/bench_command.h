#ifndef LOCKSTEP_SERVICES_CLI_BENCH_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_BENCH_COMMAND_H_

#include <span>

#include "absl/status/status.h"
#include "services/cli/command_line.h"

namespace lockstep {

// Those that shape the load.
std::span<const FlagUse> LoadFlags();

// `lockstep bench`. It fails, after its report, if any request did.
absl::Status RunBench();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_BENCH_COMMAND_H_
