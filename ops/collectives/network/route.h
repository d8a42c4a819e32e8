#ifndef LOCKSTEP_OPS_COLLECTIVES_NETWORK_ROUTE_H_
#define LOCKSTEP_OPS_COLLECTIVES_NETWORK_ROUTE_H_

#include <string>

#include "absl/status/statusor.h"

namespace lockstep::ops {

// This machine's end of the way to another.
struct Route {
  std::string address;    // An IP address.
  std::string interface;  // The one that has it, such as "eth0".
  bool ipv6 = false;
};

// Asks the kernel how it would reach the IP address `peer`. It sends nothing.
absl::StatusOr<Route> RouteTo(const std::string& peer);

// Makes NCCL take `route` too, unless the user's variables say otherwise. Call
// it before NCCL is first used, since that reads them once.
absl::Status PointNcclAt(const Route& route);

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_NETWORK_ROUTE_H_
