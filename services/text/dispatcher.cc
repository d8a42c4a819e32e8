#include "services/text/dispatcher.h"

#include <utility>

#include "core/logging.h"
#include "core/token_channel.h"
#include "services/text/callback_scope.h"
#include "services/text/request_error.h"

namespace lockstep {
namespace {

// They do not count toward a pause, so they must be few beside those that do.
constexpr size_t kMostUnpushedTokens = TokenChannel::kMaxUnreadTokens / 8;

}  // namespace

Dispatcher::Dispatcher(Engine& engine)
    : engine_(&engine),
      // Its tasks declare no bytes: scores are charged when they are asked for.
      backlogs_(std::in_place, /*max_waiting_bytes=*/0),
      session_(engine.OpenSession([this](std::vector<EngineOutput> outputs) {
        const CallbackScope scope(engine_);
        OnOutputs(outputs);
      })) {}

void Dispatcher::Start(std::vector<Job> jobs) {
  std::unique_lock lock(mutex_);
  if (session_ == nullptr) {
    lock.unlock();
    for (const Job& job : jobs) job.open.channel->Fail(ModelClosedError());
    return;
  }
  RequestBatch requests;
  for (Job& job : jobs) {
    const auto entry = std::make_shared<Entry>(Entry{std::move(job)});
    const EngineRequest& request = entry->generation.request();
    entry->open.tally->SetPrompt(static_cast<int>(request.prompt.size()));
    if (entry->open.channel->Attach(
            {.cancel = MakeHook(&Dispatcher::Cancel, entry),
             .resume = MakeHook(&Dispatcher::SubmitNewAttempt, entry)})) {
      NumberNewAttempt(entry);
      requests.emplace_back(entry->attempt, request);
    }
  }
  if (!requests.empty()) session_->SubmitAll(std::move(requests));
}

void Dispatcher::Close() {
  std::unique_lock lock(mutex_);
  std::unique_ptr<EngineSession> session = std::move(session_);
  const auto entries = std::exchange(entries_, {});
  // The session waits for a running OnOutput(), which needs the lock.
  lock.unlock();
  session.reset();
  backlogs_.reset();
  for (const auto& [attempt, entry] : entries) {
    StreamChunk chunk = std::exchange(entry->unpushed, {});
    chunk.Append(entry->generation.Accept({.status = ModelClosedError()}));
    entry->open.channel->Push(std::move(chunk));
  }
}

std::function<void()> Dispatcher::MakeHook(
    Handler handler, const std::shared_ptr<Entry>& entry) {
  return [handler, weak_self = weak_from_this(),
          weak_entry = std::weak_ptr(entry)] {
    const std::shared_ptr<Dispatcher> self = weak_self.lock();
    const std::shared_ptr<Entry> entry = weak_entry.lock();
    if (self == nullptr || entry == nullptr) return;
    const std::lock_guard lock(self->mutex_);
    if (self->entries_.contains(entry->attempt)) (*self.*handler)(entry);
  };
}

void Dispatcher::NumberNewAttempt(const std::shared_ptr<Entry>& entry) {
  // A new id, so that what the old attempt still has in flight is dropped.
  entries_.erase(entry->attempt);
  entry->attempt = ++last_attempt_;
  entry->paused = false;
  entries_.emplace(entry->attempt, entry);
}

void Dispatcher::SubmitNewAttempt(const std::shared_ptr<Entry>& entry) {
  NumberNewAttempt(entry);
  session_->Submit(entry->attempt, entry->generation.request());
}

void Dispatcher::Cancel(const std::shared_ptr<Entry>& entry) {
  entries_.erase(entry->attempt);
  session_->Cancel(entry->attempt);
}

void Dispatcher::OnOutputs(std::vector<EngineOutput>& outputs) {
  absl::flat_hash_map<RequestId, int> left;
  for (const EngineOutput& output : outputs) ++left[output.id];
  for (EngineOutput& output : outputs) {
    OnOutput(output, /*more=*/--left[output.id]);
  }
}

void Dispatcher::OnOutput(EngineOutput& output, int more) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Entry> entry = FindRunning(output.id);
  if (entry == nullptr) return;
  if (entry->backlog.empty()) {
    if (!output.status.ok() || !entry->generation.expects_many_scores()) {
      Deliver(*entry, output, more, lock);
      return;
    }
    CHECK(backlogs_ && backlogs_->Post(0, [this, entry] { CatchUp(entry); }));
  }
  entry->backlog.push_back(std::move(output));
}

void Dispatcher::CatchUp(const std::shared_ptr<Entry>& entry) {
  const CallbackScope scope(engine_);
  std::unique_lock lock(mutex_);
  EngineOutput& first = entry->backlog.front();
  if (FindRunning(first.id) == nullptr) return;
  lock.unlock();
  entry->generation.SpellPrompt(first);
  lock.lock();
  for (; !entry->backlog.empty(); entry->backlog.pop_front()) {
    EngineOutput& output = entry->backlog.front();
    if (FindRunning(output.id) == nullptr) continue;
    Deliver(*entry, output, /*more=*/0, lock);
    lock.lock();
  }
}

std::shared_ptr<Dispatcher::Entry> Dispatcher::FindRunning(
    RequestId attempt) const {
  const auto found = entries_.find(attempt);
  if (found == entries_.end() || found->second->paused) return nullptr;
  return found->second;
}

void Dispatcher::Deliver(Entry& entry, EngineOutput& output, int more,
                         std::unique_lock<std::mutex>& lock) {
  if (output.status.ok()) {
    entry.open.tally->CountToken(output.cached_tokens, more);
    if (entry.take_bulk) entry.take_bulk(output);
  }
  StreamChunk chunk = std::exchange(entry.unpushed, {});
  chunk.Append(entry.generation.Accept(output));
  if (chunk.outcome) {
    entries_.erase(entry.attempt);
    if (!output.ends_request()) session_->Cancel(entry.attempt);
  } else if (entry.open.channel->PauseIfBehind(
                 entry.generation.held_tokens())) {
    entry.paused = true;
    entry.open.tally->DropRestOfMessage();
    session_->Cancel(entry.attempt);
  } else if (more > 0 && chunk.tokens.size() < kMostUnpushedTokens) {
    entry.unpushed = std::move(chunk);
    lock.unlock();
    return;
  }
  // The reader's callback may resume or cancel. A request's outputs come one at
  // a time, so its chunks stay in order without the lock.
  lock.unlock();
  entry.open.channel->Push(std::move(chunk));
}

}  // namespace lockstep
