#include "core/token_channel.h"

#include <utility>

namespace lockstep {

bool TokenChannel::Attach(WriterHooks hooks) {
  const std::lock_guard lock(mutex_);
  hooks_ = std::move(hooks);
  return !unread_.outcome;
}

void TokenChannel::Push(StreamChunk chunk) {
  std::function<void()> on_ready;
  {
    const std::lock_guard lock(mutex_);
    if (unread_.outcome) return;
    unread_.Append(std::move(chunk));
    if (unread_.outcome && on_end_) on_end_(*unread_.outcome);
    if (IsReady()) on_ready.swap(on_ready_);
  }
  if (on_ready) on_ready();
}

void TokenChannel::Fail(absl::Status error) {
  Push({.outcome = Outcome{.status = std::move(error)}});
}

bool TokenChannel::PauseIfBehind(size_t held_tokens) {
  const std::lock_guard lock(mutex_);
  const size_t unread = unread_.tokens.size();
  paused_ = !unread_.outcome && unread > 0 &&
            unread + held_tokens >= kMaxUnreadTokens;
  return paused_;
}

void TokenChannel::Hold(std::shared_ptr<void> lease) {
  const std::lock_guard lock(mutex_);
  lease_.swap(lease);
}

bool TokenChannel::ended() const {
  const std::lock_guard lock(mutex_);
  return unread_.outcome.has_value();
}

StreamChunk TokenChannel::Poll() {
  StreamChunk chunk;
  std::function<void()> resume;
  {
    const std::lock_guard lock(mutex_);
    chunk = std::exchange(unread_, {});
    unread_.outcome = chunk.outcome;
    if (std::exchange(paused_, false)) resume = hooks_.resume;
  }
  if (resume) resume();
  return chunk;
}

void TokenChannel::OnReady(std::function<void()> callback) {
  {
    const std::lock_guard lock(mutex_);
    if (!IsReady()) {
      on_ready_ = std::move(callback);
      return;
    }
  }
  if (callback) callback();
}

void TokenChannel::Abort(absl::Status error) {
  WriterHooks hooks;
  std::function<void()> on_ready;
  {
    const std::lock_guard lock(mutex_);
    if (unread_.outcome) return;
    unread_.outcome = Outcome{.status = std::move(error)};
    if (on_end_) on_end_(*unread_.outcome);
    hooks = std::exchange(hooks_, {});
    if (!std::exchange(paused_, false)) hooks.resume = nullptr;
    on_ready.swap(on_ready_);
  }
  if (hooks.cancel) hooks.cancel();
  if (hooks.resume) hooks.resume();
  if (on_ready) on_ready();
}

bool TokenChannel::IsReady() const {
  return unread_.has_content() || unread_.outcome;
}

}  // namespace lockstep
