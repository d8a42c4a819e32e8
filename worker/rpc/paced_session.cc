#include "worker/rpc/paced_session.h"

#include <algorithm>

#include "core/logging.h"
#include "core/status_macros.h"
#include "worker/rpc/bulk.h"

namespace lockstep {

struct PacedSession::Attempt {
  // Hides the earlier runs from the reader. A replay finds their pages in the
  // prefix cache, which does not count as a hit.
  void Reconcile(EngineOutput& output) {
    if (!output.status.ok()) return;
    if (!cached_tokens) cached_tokens = output.cached_tokens;
    output.cached_tokens = *cached_tokens;
    peak_bytes = std::max(peak_bytes, output.memory.peak_bytes);
    output.memory.peak_bytes = peak_bytes;
  }

  // Makes a replay start after `token`.
  void Advance(TokenId token) {
    if (!replay) return;
    replay->Advance(token);
    if (!WantsBulk(*replay)) replay.reset();
  }

  Tag tag;
  std::optional<RequestId> id;  // That of its latest run in the engine.
  bool cancelled = false;
  std::optional<EngineRequest> replay;  // While more bulk data is to come.
  std::optional<int> cached_tokens;
  int64_t peak_bytes = 0;
};

PacedSession::PacedSession(Engine& engine, const Limits& limits,
                           std::function<void()> on_overflow)
    : limits_(limits),
      on_overflow_(std::move(on_overflow)),
      session_(engine.OpenSession([this](std::vector<EngineOutput> outputs) {
        Receive(std::move(outputs));
      })) {}

absl::Status PacedSession::SubmitAll(Submissions submissions) {
  std::unique_lock lock(mutex_);
  if (closed_) return absl::OkStatus();
  RequestBatch batch;
  QueuedStep refusals = {.urgent = true};
  for (auto& [tag, request] : submissions) {
    const auto attempt = std::make_shared<Attempt>(Attempt{.tag = tag});
    if (!open_.emplace(tag, attempt).second) {
      return Invalid("attempt %d at request %d is already open", tag.second,
                     tag.first);
    }
    if (absl::Status refusal = CheckLocked(request); !refusal.ok()) {
      refusals.outputs.emplace_back(attempt,
                                    EngineOutput{.status = std::move(refusal)});
      ++refusals.plain_outputs;
      continue;
    }
    if (WantsBulk(request)) attempt->replay = request;
    batch.emplace_back(NumberLocked(attempt), std::move(request));
  }
  if (!batch.empty()) session_->SubmitAll(std::move(batch));
  Enqueue(std::move(refusals), lock);
  return absl::OkStatus();
}

void PacedSession::Cancel(const Tag& tag) {
  const std::lock_guard lock(mutex_);
  const auto entry = open_.extract(tag);
  if (closed_ || entry.empty()) return;
  Attempt& attempt = *entry.mapped();
  attempt.cancelled = true;
  attempt.replay.reset();
  if (attempt.id && running_.erase(*attempt.id) > 0) {
    session_->Cancel(*attempt.id);
  }
}

std::optional<PacedSession::Step> PacedSession::Take(
    std::chrono::milliseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  std::unique_lock lock(mutex_);
  if (Clock::now() < gather_until_) {
    gathering_ = true;
    changed_.wait_until(lock, std::min(gather_until_, deadline), [this] {
      return closed_ || HasGatheredEnoughLocked();
    });
    gathering_ = false;
  }
  changed_.wait_until(lock, deadline,
                      [this] { return closed_ || !queue_.empty(); });
  if (closed_) return std::nullopt;
  Step step;
  if (queue_.empty()) return step;

  TakeOldestLocked(step);
  if (limits_.gather_time.count() == 0) return step;
  for (size_t steps = 1; steps < kMostGatheredSteps && !queue_.empty() &&
                         queue_.front().bulk_bytes == 0;
       ++steps) {
    TakeOldestLocked(step);
  }
  // After a slow step, a timer would only be one more wake-up.
  gather_until_ = Clock::now();
  if (steps_are_quick_) gather_until_ += limits_.gather_time;
  return step;
}

bool PacedSession::HasGatheredEnoughLocked() const {
  return queue_.size() >= kMostGatheredSteps ||
         std::ranges::any_of(queue_, &QueuedStep::urgent);
}

void PacedSession::TakeOldestLocked(Step& step) {
  QueuedStep queued = std::move(queue_.front());
  queue_.pop_front();
  queued_outputs_ -= queued.plain_outputs;
  queued_bulk_bytes_ -= queued.bulk_bytes;
  if (queued_bulk_bytes_ == 0) ResumeLocked();
  for (auto& [attempt, output] : queued.outputs) {
    if (attempt->cancelled) continue;
    if (output.ends_request()) open_.erase(attempt->tag);
    step.emplace_back(attempt->tag, std::move(output));
  }
}

bool PacedSession::idle() const {
  const std::lock_guard lock(mutex_);
  return closed_ || open_.empty();
}

void PacedSession::Close() {
  // Outlives the lock: destroying it waits for a callback, which takes that.
  std::unique_ptr<EngineSession> session;
  const std::lock_guard lock(mutex_);
  closed_ = true;
  session = std::move(session_);
  changed_.notify_all();
}

absl::Status PacedSession::CheckLocked(const EngineRequest& request) const {
  if (!WantsBulk(request)) return absl::OkStatus();
  if (limits_.queued_bulk_bytes == 0) {
    return Invalid("logits, prompt scores and attention need a BulkSession");
  }
  if (paused_.size() >= limits_.paused_requests) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "%d requests are waiting to send their results; try again",
                 paused_.size());
  }
  return absl::OkStatus();
}

RequestId PacedSession::NumberLocked(const std::shared_ptr<Attempt>& attempt) {
  attempt->id = next_id_;
  running_.emplace(next_id_, attempt);
  return next_id_++;
}

// On the engine's thread. A step is judged as a whole, since its memory is
// taken already.
void PacedSession::Receive(std::vector<EngineOutput> outputs) {
  std::unique_lock lock(mutex_);
  if (closed_) return;
  const bool full = queued_bulk_bytes_ >= limits_.queued_bulk_bytes;
  QueuedStep step;
  step.outputs.reserve(outputs.size());
  for (EngineOutput& output : outputs) {
    const auto entry = running_.find(output.id);
    if (entry == running_.end()) continue;  // Cancelled or paused meanwhile.
    std::shared_ptr<Attempt> attempt = entry->second;
    const bool is_first = !attempt->cached_tokens;
    attempt->Reconcile(output);
    const size_t bulk_bytes = attempt->replay ? BulkBytes(output) : 0;
    const bool pause = full && bulk_bytes > 0;
    if (pause || output.ends_request()) running_.erase(entry);
    if (pause) {
      session_->Cancel(output.id);
      paused_.push_back(std::move(attempt));
      continue;
    }
    attempt->Advance(output.token);
    step.bulk_bytes += bulk_bytes;
    if (bulk_bytes == 0) ++step.plain_outputs;
    step.urgent |= is_first || output.ends_request() || bulk_bytes > 0;
    step.outputs.emplace_back(std::move(attempt), std::move(output));
  }
  Enqueue(std::move(step), lock);
}

void PacedSession::Enqueue(QueuedStep step,
                           std::unique_lock<std::mutex>& lock) {
  if (step.outputs.empty()) return;
  const Clock::time_point now = Clock::now();
  steps_are_quick_ = now - std::exchange(last_step_, now) < limits_.gather_time;
  if (queued_outputs_ >= limits_.queued_outputs) {
    closed_ = true;
    on_overflow_();
  } else {
    queued_outputs_ += step.plain_outputs;
    queued_bulk_bytes_ += step.bulk_bytes;
    queue_.push_back(std::move(step));
  }
  if (gathering_ && !closed_ && !HasGatheredEnoughLocked()) return;
  // The reader may take this thread's core, and would then wait for the lock.
  lock.unlock();
  changed_.notify_all();
}

void PacedSession::ResumeLocked() {
  RequestBatch batch;
  for (const std::shared_ptr<Attempt>& attempt : std::exchange(paused_, {})) {
    if (attempt->replay) {
      batch.emplace_back(NumberLocked(attempt), *attempt->replay);
    }
  }
  if (batch.empty()) return;
  LogDebug("replaying %d requests whose reader fell behind", batch.size());
  session_->SubmitAll(std::move(batch));
}

}  // namespace lockstep
