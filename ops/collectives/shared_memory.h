#ifndef LOCKSTEP_OPS_COLLECTIVES_SHARED_MEMORY_H_
#define LOCKSTEP_OPS_COLLECTIVES_SHARED_MEMORY_H_

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ops/collectives/host_communicator.h"

namespace lockstep::ops {

// Collectives between processes of one machine, through memory that has no
// name in any file system: the kernel frees it with the last process, however
// that ends.

struct SharedMemoryLeader {
  std::unique_ptr<HostCommunicator> communicator;
  std::string ticket;  // What the other ranks need in order to join.
};

// Makes rank 0 of a group of `size`. A collective fails with DeadlineExceeded
// once it has waited `timeout` for a peer.
absl::StatusOr<SharedMemoryLeader> CreateSharedMemoryGroup(
    int size, std::chrono::milliseconds timeout);

// Makes one of the other ranks. FailedPrecondition if rank 0 is on another
// machine or belongs to another user.
absl::StatusOr<std::unique_ptr<HostCommunicator>> JoinSharedMemoryGroup(
    std::string_view ticket, int rank);

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_SHARED_MEMORY_H_
