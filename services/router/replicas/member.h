#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_MEMBER_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_MEMBER_H_

#include <cstdint>

#include "core/engine.h"
#include "services/router/replicas/flight.h"
#include "services/router/replicas/prefix_table.h"
#include "worker/rpc/remote_engine.h"

namespace lockstep::replicas {

// A replica as its pool knows it.
struct Member {
  bool live() const { return state == ReplicaState::kLive; }

  const RemoteEngine* engine = nullptr;
  EngineSession* session = nullptr;
  uint64_t number = 0;  // Never used again, as an address may be.
  ReplicaState state = ReplicaState::kConnecting;

  FlightList flights;
  PrefixTable prefixes;
};

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_MEMBER_H_
