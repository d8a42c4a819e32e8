#ifndef LOCKSTEP_SERVICES_CLI_CLUSTER_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_CLUSTER_FLAGS_H_

#include <span>

#include "absl/status/statusor.h"
#include "protos/rpc/cluster_credentials.h"
#include "services/cli/command_line.h"

// What guards the ports of workers, for `router` and `worker`.
namespace lockstep {

// Holds the tokens, one a line, unless --cluster-token-file is given.
inline constexpr const char* kClusterTokenVariable = "LOCKSTEP_CLUSTER_TOKEN";

std::span<const FlagUse> ClusterFlags();

// It removes the tokens from the environment, so that no child inherits them.
// Call it before any thread starts.
absl::StatusOr<rpc::ClusterCredentials> TakeClusterCredentials();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CLUSTER_FLAGS_H_
