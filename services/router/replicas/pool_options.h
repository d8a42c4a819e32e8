#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_OPTIONS_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_OPTIONS_H_

#include <chrono>
#include <functional>
#include <string>

namespace lockstep {

// The callbacks are optional. They come one at a time, must not block, and may
// use the pool's getters but not Add(), Remove() or Disconnect().
struct PoolOptions {
  // How long a request waits while no replica is live. 0 fails it at once.
  std::chrono::milliseconds failover_timeout = std::chrono::seconds(120);
  // Learns whether any replica is live, at the start and after each change.
  std::function<void(bool)> on_health;
  // Learns that a member which was live or draining is down.
  std::function<void(const std::string& address)> on_lost;
  // The most new requests that wait for a replica. Replays always may.
  int max_held = 4096;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_POOL_OPTIONS_H_
