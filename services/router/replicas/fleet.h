#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_FLEET_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_FLEET_H_

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "services/router/replicas/discovery.h"
#include "services/router/replicas/replica_pool.h"
#include "worker/rpc/remote_engine.h"

namespace lockstep {

struct FleetOptions {
  std::vector<std::string> workers;  // --workers
  std::string dns_name;              // --workers-dns, or empty.
  LinkOptions link;
  std::chrono::milliseconds failover_timeout{};
  // If set, every Update() calls it for each replica that stays lost.
  std::function<void(const std::string& address)> on_absent;
};

// A router's links to the listed and discovered leaders of one model, sorted
// into a pool for each fingerprint. Thread-compatible.
class Fleet {
 public:
  using Pool = std::shared_ptr<ReplicaPool>;

  // `on_health` is PoolOptions::on_health, with the pool's fingerprint.
  Fleet(FleetOptions options,
        std::function<void(const std::string&, bool)> on_health);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  // Calls new addresses, puts the workers that have answered in their pools,
  // and lets go of those that are both lost and no longer named.
  void Update();

  // Oldest first. One that has lost all its members stays until it is dropped.
  const std::vector<Pool>& pools() const { return pools_; }
  bool HasMembers(const Pool& pool) const;
  // `pool` must have no members.
  void Drop(const Pool& pool);

  // The links to the listed addresses at which no worker has answered yet.
  std::vector<const RemoteEngine*> Unanswered() const;
  // An error if a listed address refuses this router, or two disagree.
  absl::Status CheckListed() const;
  // Warns, once each, of the addresses that have only ever refused this router.
  void LogRefusals();

 private:
  using Clock = std::chrono::steady_clock;

  struct Link {
    std::shared_ptr<RemoteEngine> engine;
    Pool pool;  // Null until a worker has answered.
    Clock::time_point last_connected;
    bool refusal_logged = false;
  };

  void Place(Link& link);
  static void Release(Link& link);

  const FleetOptions options_;
  const std::function<void(const std::string&, bool)> on_health_;
  std::optional<Discovery> discovery_;
  std::map<std::string, Link> links_;
  std::vector<Pool> pools_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_FLEET_H_
