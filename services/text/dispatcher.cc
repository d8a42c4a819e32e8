#include "services/text/dispatcher.h"

#include <utility>

namespace lockstep {

absl::Status ModelClosedError() {
  return absl::UnavailableError("the model was closed");
}

Dispatcher::Dispatcher(Engine& engine)
    : session_(
          engine.OpenSession([this](const std::vector<EngineOutput>& outputs) {
            for (const EngineOutput& output : outputs) OnOutput(output);
          })) {}

void Dispatcher::Start(Generation generation,
                       std::shared_ptr<TokenChannel> channel) {
  const auto entry = std::make_shared<Entry>(Entry{
      .generation = std::move(generation), .channel = std::move(channel)});
  std::unique_lock lock(mutex_);
  if (session_ == nullptr) {
    lock.unlock();
    entry->channel->Fail(ModelClosedError());
  } else if (entry->channel->Attach(
                 {.cancel = MakeHook(&Dispatcher::Cancel, entry),
                  .resume = MakeHook(&Dispatcher::SubmitNewAttempt, entry)})) {
    SubmitNewAttempt(entry);
  }
}

void Dispatcher::Close() {
  std::unique_lock lock(mutex_);
  std::unique_ptr<EngineSession> session = std::move(session_);
  const auto entries = std::exchange(entries_, {});
  // The session waits for a running OnOutput(), which needs the lock.
  lock.unlock();
  session.reset();
  for (const auto& [attempt, entry] : entries) {
    entry->channel->Fail(ModelClosedError());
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

void Dispatcher::SubmitNewAttempt(const std::shared_ptr<Entry>& entry) {
  // A new id, so that what the old attempt still has in flight is dropped.
  entries_.erase(entry->attempt);
  entry->attempt = ++last_attempt_;
  entry->paused = false;
  entries_.emplace(entry->attempt, entry);
  session_->Submit(entry->attempt, entry->generation.request());
}

void Dispatcher::Cancel(const std::shared_ptr<Entry>& entry) {
  entries_.erase(entry->attempt);
  session_->Cancel(entry->attempt);
}

void Dispatcher::OnOutput(const EngineOutput& output) {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(output.id);
  if (found == entries_.end() || found->second->paused) return;
  const std::shared_ptr<Entry> entry = found->second;
  StreamChunk chunk = entry->generation.Accept(output);
  if (chunk.outcome) {
    entries_.erase(found);
  } else if (entry->channel->PauseIfBehind()) {
    entry->paused = true;
    session_->Cancel(entry->attempt);
  }
  // The reader's callback may resume or cancel. Outputs come one at a time, so
  // chunks stay in order without the lock.
  lock.unlock();
  entry->channel->Push(std::move(chunk));
}

}  // namespace lockstep
