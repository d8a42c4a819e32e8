#ifndef LOCKSTEP_SERVICES_CLI_LIMIT_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_LIMIT_FLAGS_H_

#include <span>

#include "absl/status/statusor.h"
#include "services/cli/command_line.h"
#include "services/front/front_options.h"

namespace lockstep {

// A flag for each field of ServerLimits and RequestLimits.
std::span<const FlagUse> LimitFlags();

// Each is checked against its range.
absl::StatusOr<ServerLimits> ServerLimitsFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_LIMIT_FLAGS_H_
