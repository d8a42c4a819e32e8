#ifndef LOCKSTEP_WORKER_RPC_TRANSPORT_CHOICE_H_
#define LOCKSTEP_WORKER_RPC_TRANSPORT_CHOICE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/rpc/group_options.h"

namespace lockstep {

// Where a rank runs.
struct RankPlace {
  std::string memory_domain;   // The machine, the PID namespace and the user.
  std::string network_domain;  // The machine and the network namespace.
  // The IP address from which it called rank 0. Empty on a Unix socket.
  std::string host;
};

// Without `host`, which only rank 0 can tell.
RankPlace OwnPlace();

// The IP address in gRPC's name for a peer, or nothing if it has none.
std::string HostOfPeer(std::string_view peer);

// Nothing if the ranks at `places` are to share memory. Otherwise an IP
// address, and rank 0 is to listen where its route to that starts.
absl::StatusOr<std::optional<std::string>> ChooseNetworkPeer(
    Transport transport, std::span<const RankPlace> places);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_TRANSPORT_CHOICE_H_
