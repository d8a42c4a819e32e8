#include "services/cli/fleet_flags.h"

#include "absl/flags/flag.h"
#include "core/status_macros.h"
#include "services/cli/flags.h"

ABSL_FLAG(double, worker_timeout, 10,
          "How long a replica may be silent before it counts as lost");
ABSL_FLAG(double, failover_timeout, 120,
          "How long a request waits for a replica while none is live; 0 fails "
          "it at once");

namespace lockstep {

absl::StatusOr<FleetOptions> FleetOptionsFromFlags() {
  // An idle worker reports only a few times a second.
  constexpr double kLeastSilenceSeconds = 0.5;
  FleetOptions options;
  ASSIGN_OR_RETURN(
      options.link.worker_timeout,
      Timeout("worker-timeout", absl::GetFlag(FLAGS_worker_timeout),
              kLeastSilenceSeconds));
  ASSIGN_OR_RETURN(
      options.failover_timeout,
      Timeout("failover-timeout", absl::GetFlag(FLAGS_failover_timeout), 0));
  return options;
}

}  // namespace lockstep
