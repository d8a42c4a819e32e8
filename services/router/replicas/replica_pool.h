#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_REPLICA_POOL_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_REPLICA_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "worker/rpc/remote_engine.h"

namespace lockstep {

// Replicas of one model as one Engine. A request goes to the live replica with
// the fewest open requests, and ends with Unavailable if that one is lost. So
// does a batch, unless it is large enough to deal out.
class ReplicaPool final : public Engine {
 public:
  // `replicas` must not be empty. FailedPrecondition if their fingerprints
  // differ. `on_health` learns whether any replica is live, now and whenever
  // that may have changed, one call at a time.
  static absl::StatusOr<std::unique_ptr<ReplicaPool>> Create(
      std::vector<std::unique_ptr<RemoteEngine>> replicas,
      std::function<void(bool)> on_health);

  // That of the first replica. Others may differ in their number of ranks.
  const EngineInfo& info() const override { return replicas_.front()->info(); }
  absl::StatusOr<TextAssets> ReadTextAssets() const override;
  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override;

  // Lets go of all workers for good, without logging them as lost.
  void Disconnect();

 private:
  class Session;

  ReplicaPool(std::vector<std::unique_ptr<RemoteEngine>> replicas,
              std::function<void(bool)> on_health);

  std::vector<int64_t> Loads() const;
  void NoteLiveness(size_t replica, bool live);

  const std::function<void(bool)> on_health_;
  std::mutex health_mutex_;
  std::vector<bool> live_;
  // Last: their threads call NoteLiveness() until they are destroyed.
  const std::vector<std::unique_ptr<RemoteEngine>> replicas_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_REPLICA_POOL_H_
