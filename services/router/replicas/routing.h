#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_ROUTING_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_ROUTING_H_

#include <span>
#include <vector>

#include "services/router/replicas/flight.h"
#include "services/router/replicas/member.h"

namespace lockstep::replicas {

// Chooses among `members`, of which there must be one, for the requests of one
// batch, and notes their prefixes there. Returns each member's share.
std::vector<std::vector<Flight*>> Route(std::span<Flight* const> batch,
                                        std::span<Member* const> members);

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_ROUTING_H_
