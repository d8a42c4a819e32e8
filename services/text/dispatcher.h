#ifndef LOCKSTEP_SERVICES_TEXT_DISPATCHER_H_
#define LOCKSTEP_SERVICES_TEXT_DISPATCHER_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/engine.h"
#include "services/text/generation.h"
#include "services/text/request_ledger.h"
#include "services/text/task_queue.h"

namespace lockstep {

// Runs generations on one engine session, and hands each output to its reader.
// Thread-safe.
//
// The engine never waits for a reader. When one falls far behind, its request
// is cancelled; when it catches up, the request is submitted again with the
// tokens drawn so far, which gives the same continuation.
//
// The scores of a long prompt are turned into a chunk, and handed to the
// reader, on a thread of its own. Only that request's later outputs wait for
// it.
//
// Readers reach it through weak pointers, since they may outlive it, so it must
// be owned by a std::shared_ptr and closed before its engine is destroyed.
class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  // Moves out of an output what no chunk carries. It must not block.
  using TakeBulk = std::function<void(EngineOutput&)>;

  struct Job {
    Generation generation;
    OpenRequest open;
    TakeBulk take_bulk;  // May be empty.
  };

  explicit Dispatcher(Engine& engine);

  // The jobs reach the engine's scheduler together.
  void Start(std::vector<Job> jobs);

  // Leaves the engine and fails every generation, now and later.
  void Close();

 private:
  struct Entry : Job {
    RequestId attempt = 0;  // Its key in `entries_`.
    bool paused = false;
    // Outputs that are left to CatchUp(). Each stays until it is delivered.
    std::list<EngineOutput> backlog;
    // What waits for later outputs of the same callback, to wake the reader
    // once.
    StreamChunk unpushed;
  };
  using Handler = void (Dispatcher::*)(const std::shared_ptr<Entry>&);

  // A hook that runs `handler` under the lock if `entry` is still open.
  std::function<void()> MakeHook(Handler handler,
                                 const std::shared_ptr<Entry>& entry);
  // These three need the lock.
  void NumberNewAttempt(const std::shared_ptr<Entry>& entry);
  void SubmitNewAttempt(const std::shared_ptr<Entry>& entry);
  void Cancel(const std::shared_ptr<Entry>& entry);

  void OnOutputs(std::vector<EngineOutput>& outputs);
  // `more` outputs of that request follow at once.
  void OnOutput(EngineOutput& output, int more);
  void CatchUp(const std::shared_ptr<Entry>& entry);
  // Null if an output of `attempt` is of no use. It needs the lock.
  std::shared_ptr<Entry> FindRunning(RequestId attempt) const;
  // It releases `lock`.
  void Deliver(Entry& entry, EngineOutput& output, int more,
               std::unique_lock<std::mutex>& lock);

  const Engine* const engine_;
  std::mutex mutex_;
  absl::flat_hash_map<RequestId, std::shared_ptr<Entry>> entries_;
  RequestId last_attempt_ = 0;
  std::optional<TaskQueue> backlogs_;       // Empty once closed.
  std::unique_ptr<EngineSession> session_;  // Null once closed.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_DISPATCHER_H_
