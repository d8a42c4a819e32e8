#ifndef LOCKSTEP_SERVICES_CLI_WORKER_IDENTITY_H_
#define LOCKSTEP_SERVICES_CLI_WORKER_IDENTITY_H_

#include <string>

#include "absl/status/statusor.h"

namespace lockstep {

// The place of a `lockstep worker` process in its cluster.
struct WorkerIdentity {
  std::string replica;  // Its name in the metrics.
  int group_size = 1;
  int rank = 0;  // The first, if it launches several.
  // How many of the group's ranks share this pod or machine. 0 if nobody said.
  int local_ranks = 0;
  bool launches = false;  // It starts those ranks, and runs none itself.
  std::string listen;     // Empty unless `rank` is 0.
  // Where the other ranks call rank 0. Empty if rank 0 is here and `listen`
  // will do.
  std::string leader;
};

// From the flags, and from the environment that --group-from names. `tp` is
// that flag's checked value. A process that `has_parent` is a rank that `serve`
// or another worker started.
absl::StatusOr<WorkerIdentity> WorkerIdentityFromFlags(int tp, bool has_parent);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_WORKER_IDENTITY_H_
