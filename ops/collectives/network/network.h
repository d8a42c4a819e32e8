#ifndef LOCKSTEP_OPS_COLLECTIVES_NETWORK_NETWORK_H_
#define LOCKSTEP_OPS_COLLECTIVES_NETWORK_NETWORK_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/collectives/host_communicator.h"

namespace lockstep::ops {

// Collectives between hosts, over one of Gloo's TCP connections for each pair
// of ranks. Those are neither authenticated nor encrypted. Destroying it fails
// the group, and waits a moment for the other ranks to leave too.
class NetworkCommunicator : public HostCommunicator {
 public:
  // Listens for the other ranks on free ports of the IP address `address`. A
  // wait for a peer fails with DeadlineExceeded once it has lasted `timeout`.
  static absl::StatusOr<std::unique_ptr<NetworkCommunicator>> Listen(
      const std::string& address, int rank, int size,
      std::chrono::milliseconds timeout);

  // By rank, what that rank needs in order to reach this one.
  virtual const std::vector<std::string>& endpoints() const = 0;

  // Takes, by rank, what that rank's endpoints() has for this one. All ranks
  // call it, once, before any collective. Abort() ends its wait.
  virtual absl::Status Connect(const std::vector<std::string>& endpoints) = 0;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_NETWORK_NETWORK_H_
