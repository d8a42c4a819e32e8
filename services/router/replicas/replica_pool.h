#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_REPLICA_POOL_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_REPLICA_POOL_H_

#include <memory>

#include "absl/status/status.h"
#include "core/engine.h"
#include "services/router/replicas/pool_options.h"
#include "worker/rpc/remote_engine.h"

namespace lockstep {

// Replicas of one model as one Engine, whose requests outlive any of them. A
// request goes where load and cached prefix favour it, and is replayed on
// another replica if that one is lost or drains. It ends with Unavailable if
// none is live for the failover timeout, and with Internal if it keeps crashing
// workers.
//
// The pool holds each member's WatchState(); others poll state().
class ReplicaPool : public Engine {
 public:
  // `first` must be past kConnecting. It fixes info(), from which later members
  // may differ in their number of ranks.
  static std::unique_ptr<ReplicaPool> Create(
      std::shared_ptr<RemoteEngine> first, PoolOptions options);

  // `replica` must be past kConnecting, and no member yet. FailedPrecondition
  // if it has another fingerprint.
  virtual absl::Status Add(std::shared_ptr<RemoteEngine> replica) = 0;

  // Lets go of `replica`, if it is a member, and does not disconnect it. Its
  // requests move, or wait if no other is live: to let those of a draining one
  // finish, wait until its open_requests() is 0.
  virtual void Remove(const RemoteEngine& replica) = 0;

  // Those on replicas, and those that wait for one.
  virtual int open_requests() const = 0;
  virtual int live_replicas() const = 0;

  // The sum over the replicas that are live or draining.
  EngineLoad load() const override = 0;

  // Lets go of all workers for good, without taking them for lost. Open and
  // later requests end with Unavailable. Idempotent.
  virtual void Disconnect() = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_REPLICA_POOL_H_
