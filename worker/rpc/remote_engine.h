#ifndef LOCKSTEP_WORKER_RPC_REMOTE_ENGINE_H_
#define LOCKSTEP_WORKER_RPC_REMOTE_ENGINE_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine.h"

namespace lockstep {

// The engine of a replica, reached through its rank 0 on two gRPC streams. The
// second is for requests that want logits, prompt scores or attention, whose
// size would hold up the tokens of the others.
//
// When the worker is lost, or frozen so that it answers no ping, requests end
// with Unavailable until a worker with the same fingerprint is back at the
// address.
class RemoteEngine : public Engine {
 public:
  // Waits for the worker to listen and to load. DeadlineExceeded if it has not
  // by `deadline`.
  static absl::StatusOr<std::unique_ptr<RemoteEngine>> Connect(
      const std::string& address,
      std::chrono::steady_clock::time_point deadline);

  virtual const std::string& address() const = 0;

  // Whether a new request would reach the worker.
  virtual bool live() const = 0;

  // Those of all this object's sessions, but not those of other routers.
  virtual int open_requests() const = 0;

  // Calls `watcher` with live(), now and after each change, one call at a time.
  // It replaces any earlier watcher.
  virtual void WatchLiveness(std::function<void(bool)> watcher) = 0;

  // Lets go of the worker for good, without logging it as lost. Idempotent.
  virtual void Disconnect() = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_REMOTE_ENGINE_H_
