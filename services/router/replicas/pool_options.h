#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_OPTIONS_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_OPTIONS_H_

#include <chrono>
#include <functional>

namespace lockstep {

struct PoolOptions {
  // How long a request waits while no replica is live. 0 fails it at once.
  std::chrono::milliseconds failover_timeout = std::chrono::seconds(120);
  // Learns whether any replica is live, at the start and after each change.
  // Calls come one at a time, and may use the pool's getters but nothing else.
  std::function<void(bool)> on_health;
  // The most new requests that wait for a replica. Replays always may.
  int max_held = 4096;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_OPTIONS_H_
