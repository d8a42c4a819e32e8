#ifndef LOCKSTEP_WORKER_RPC_REMOTE_ENGINE_H_
#define LOCKSTEP_WORKER_RPC_REMOTE_ENGINE_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "core/engine.h"
#include "protos/rpc/cluster_credentials.h"

namespace lockstep {

struct LinkOptions {
  rpc::ClusterCredentials credentials;
  // A worker reports several times a second, and is lost after this silence.
  std::chrono::milliseconds worker_timeout = std::chrono::seconds(10);
};

enum class ReplicaState {
  kConnecting,  // No worker has been accepted yet, so info() is empty.
  kLive,
  kDraining,  // It still serves, but will leave once its requests have ended.
  kDown,
  // For good: the address now has a worker with another fingerprint.
  kReplaced,
};

inline bool IsUp(ReplicaState state) {
  return state == ReplicaState::kLive || state == ReplicaState::kDraining;
}

// Whether waiting will not end a RemoteEngine's `trouble`.
inline bool NeedsAnOperator(const absl::Status& trouble) {
  return absl::IsInvalidArgument(trouble) || absl::IsUnauthenticated(trouble);
}

// The engine of a replica, reached through its rank 0 on two gRPC streams. The
// second is for requests that want logits, prompt scores or attention, whose
// size would hold up the tokens of the others.
//
// When the worker is lost or silent, the state turns to kDown and then its
// requests end with Unavailable. So do new ones, until a worker with the same
// fingerprint is back at the address. load() is the worker's last report.
class RemoteEngine : public Engine {
 public:
  // Returns at once, and connects in the background.
  static std::unique_ptr<RemoteEngine> Open(const std::string& address,
                                            const LinkOptions& options);

  virtual const std::string& address() const = 0;

  virtual ReplicaState state() const = 0;

  // Why the last attempt to connect failed, or the last connection ended.
  virtual absl::Status trouble() const = 0;

  // Those of all this object's sessions, but not those of other routers.
  virtual int open_requests() const = 0;

  // Calls `watcher` with state(), now and after each change, one call at a
  // time. It replaces any earlier watcher, which is not running on return. A
  // watcher may use this object's sessions and getters.
  virtual void WatchState(std::function<void(ReplicaState)> watcher) = 0;

  // Lets go of the worker for good, without logging it as lost. Idempotent.
  virtual void Disconnect() = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_REMOTE_ENGINE_H_
