#ifndef LOCKSTEP_WORKER_RPC_PACED_SESSION_H_
#define LOCKSTEP_WORKER_RPC_PACED_SESSION_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"

namespace lockstep {

// An engine session for a reader that may be slow, which the engine cannot wait
// for. Outputs queue here, in bounded memory. When bulk data piles up, the
// requests that add to it are cancelled, and replayed once the queue has been
// read; the reader sees no sign of that. It does no I/O. Thread-safe.
class PacedSession {
 public:
  using Tag = std::pair<uint64_t, uint32_t>;  // (request, attempt)
  using Submissions = std::vector<std::pair<Tag, EngineRequest>>;
  using Step = std::vector<std::pair<Tag, EngineOutput>>;

  struct Limits {
    // Outputs without bulk data. Past this many the reader is given up.
    size_t queued_outputs = size_t{1} << 17;
    // One step may overshoot it. With 0, requests for bulk data are refused.
    size_t queued_bulk_bytes = size_t{32} << 20;
    // While this many wait for a replay, new ones get ResourceExhausted.
    size_t paused_requests = 4096;
    // Steps that follow each other faster than this are taken together, once in
    // that time. A request's first and last output, and bulk data, never wait.
    std::chrono::milliseconds gather_time{};
  };

  // No more wait for each other, which bounds the work done past a stop string.
  static constexpr size_t kMostGatheredSteps = 32;

  // `on_overflow` runs at most once, when the reader is given up. It must not
  // block or call this object.
  PacedSession(Engine& engine, const Limits& limits,
               std::function<void()> on_overflow);
  ~PacedSession() { Close(); }

  // They reach the scheduler together. InvalidArgument if a tag is still open,
  // after which only Close() is of use.
  absl::Status SubmitAll(Submissions submissions);

  // Drops the attempt's queued outputs too. An unknown tag is ignored.
  void Cancel(const Tag& tag);

  // The oldest step, with those that were gathered behind it. It is empty if
  // none came within `patience`, and absent once the session is closed or the
  // reader given up.
  std::optional<Step> Take(std::chrono::milliseconds patience);

  // Whether the reader has taken the last output of every attempt.
  bool idle() const;

  // Cancels all requests. Idempotent.
  void Close();

 private:
  using Clock = std::chrono::steady_clock;
  struct Attempt;
  struct QueuedStep {
    std::vector<std::pair<std::shared_ptr<Attempt>, EngineOutput>> outputs;
    size_t plain_outputs = 0;
    size_t bulk_bytes = 0;
    bool urgent = false;
  };

  absl::Status CheckLocked(const EngineRequest& request) const;
  RequestId NumberLocked(const std::shared_ptr<Attempt>& attempt);
  void Receive(std::vector<EngineOutput> outputs);
  // It may release `lock`.
  void Enqueue(QueuedStep step, std::unique_lock<std::mutex>& lock);
  bool HasGatheredEnoughLocked() const;
  void TakeOldestLocked(Step& step);
  void ResumeLocked();

  const Limits limits_;
  const std::function<void()> on_overflow_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  // An attempt is open until the reader has taken its last output.
  std::map<Tag, std::shared_ptr<Attempt>> open_;
  std::map<RequestId, std::shared_ptr<Attempt>> running_;
  std::vector<std::shared_ptr<Attempt>> paused_;
  RequestId next_id_ = 0;
  std::deque<QueuedStep> queue_;
  size_t queued_outputs_ = 0;
  size_t queued_bulk_bytes_ = 0;
  Clock::time_point last_step_;
  bool steps_are_quick_ = false;
  Clock::time_point gather_until_;
  bool gathering_ = false;  // Whether the reader waits for more than one step.
  std::unique_ptr<EngineSession> session_;  // Last: its callback uses the rest.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_PACED_SESSION_H_
