#ifndef LOCKSTEP_WORKER_SWITCHBOARD_H_
#define LOCKSTEP_WORKER_SWITCHBOARD_H_

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/engine.h"

namespace lockstep {

// Connects any number of sessions, on any threads, to the one thread that runs
// an engine. It renumbers their requests into one series, and sends each output
// back to where its request came from. It logs the start and the end of those
// that have a `log_id`. It must outlive its sessions.
class Switchboard {
 public:
  struct Command {
    RequestId id;
    std::optional<EngineRequest> request;  // Absent for a cancellation.
  };

  // These two are thread-safe.
  std::unique_ptr<EngineSession> OpenSession(OutputCallback on_outputs);
  // Ends a current Receive(), or else the next one, at once.
  void Wake();

  // The rest is for the engine's thread.

  // What the sessions have asked since the last call. If that is nothing, it
  // waits up to `patience`.
  std::vector<Command> Receive(std::chrono::milliseconds patience);

  // Gives each session its outputs in one call. Those of requests that have
  // been cancelled are dropped.
  void Deliver(std::vector<EngineOutput> outputs);

  // Ends every open request with `status`.
  void FailAll(const absl::Status& status);

 private:
  struct Client;
  class Session;

  // What a session asked, under its own numbering.
  struct Message {
    enum class Kind { kSubmit, kCancel, kClose };

    Kind kind;
    std::shared_ptr<Client> client;
    RequestId id = 0;
    EngineRequest request;
  };

  struct Route {
    std::shared_ptr<Client> client;
    RequestId client_id;
    std::string log_id;
  };

  void Post(Message message) { PostAll({&message, 1}); }
  // Moves from `messages`. One Receive() gets them all.
  void PostAll(std::span<Message> messages);
  void Translate(Message message, std::vector<Command>& commands);

  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Message> inbox_;  // Guarded by mutex_.
  bool woken_ = false;          // Guarded by mutex_.

  absl::flat_hash_map<RequestId, Route> routes_;
  RequestId last_id_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SWITCHBOARD_H_
