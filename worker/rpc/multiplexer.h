#ifndef LOCKSTEP_WORKER_RPC_MULTIPLEXER_H_
#define LOCKSTEP_WORKER_RPC_MULTIPLEXER_H_

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"
#include "worker/rpc/mailbox.h"
#include "worker/rpc/outbox.h"

namespace lockstep {

// Runs any number of EngineSessions over one link that comes and goes. It
// numbers the requests anew for the link and routes their outputs back. It does
// no I/O. Thread-safe, and it must outlive its sessions.
class Multiplexer {
 public:
  Multiplexer();
  ~Multiplexer();

  std::unique_ptr<EngineSession> OpenSession(OutputCallback on_outputs);

  // The link is up: until Detach(), commands go to `outbox`, or to
  // `bulk_outbox` for requests that want bulk data or bring images. A batch
  // stays in one.
  void Attach(Outbox& outbox, Outbox& bulk_outbox);

  // The link is down: open requests end with the error `reason`, and so do new
  // ones until the next Attach().
  void Detach(const absl::Status& reason);

  // Calls the sessions back with outputs that bear the link's ids. A token that
  // is out of position ends its request with Internal.
  void Deliver(std::vector<EngineOutput> outputs);

  int open_requests() const;

 private:
  class Session;
  struct Sink;
  struct Route {
    std::shared_ptr<Sink> sink;
    RequestId id = 0;  // The session's own.
    int next_position = 0;
    Outbox* outbox = nullptr;  // The one that took it, while that is attached.
  };

  void SubmitAll(const std::shared_ptr<Sink>& sink, RequestBatch requests);
  void Cancel(Sink& sink, RequestId id);
  void CancelAll(Sink& sink);
  static void CheckPositionLocked(Route& route, EngineOutput& output);
  void DropLocked(RequestId link_id);

  mutable std::mutex mutex_;
  Outbox* outbox_ = nullptr;
  Outbox* bulk_outbox_ = nullptr;
  absl::Status down_reason_ = absl::UnavailableError("not connected yet");
  std::map<RequestId, Route> routes_;  // By the link's id.
  RequestId next_link_id_ = 0;

  // Submit() may not call back, so a thread delivers what it refuses.
  Mailbox<EngineOutput> refusals_;
  std::jthread refuser_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_MULTIPLEXER_H_
