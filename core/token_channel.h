#ifndef LOCKSTEP_CORE_TOKEN_CHANNEL_H_
#define LOCKSTEP_CORE_TOKEN_CHANNEL_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "core/stream_chunk.h"

namespace lockstep {

// Carries one generation from a backend to the TokenStream that reads it.
// Thread-safe. No call blocks, and no callback but `on_end` runs under the
// channel's lock.
class TokenChannel {
 public:
  // A writer that heeds PauseIfBehind() buffers about this many tokens at most.
  static constexpr size_t kMaxUnreadTokens = 512;

  // Both run on the reader's thread, perhaps after the writer has finished.
  struct WriterHooks {
    std::function<void()> cancel;
    // Answers each pause once: when the reader catches up, or after `cancel`.
    std::function<void()> resume;
  };

  TokenChannel() = default;
  // `on_end` gets the outcome that stands, before the reader can see it. It
  // must not use the channel.
  explicit TokenChannel(std::function<void(const Outcome&)> on_end)
      : on_end_(std::move(on_end)) {}

  // The writer's side.

  // False if the reader has cancelled already.
  [[nodiscard]] bool Attach(WriterHooks hooks);
  // May run the reader's callback. All that follows an outcome is dropped.
  void Push(StreamChunk chunk);
  void Fail(absl::Status error);
  // If true, the writer must stop producing until `resume` is called. The
  // tokens that it holds back count, once the reader has any left to take.
  [[nodiscard]] bool PauseIfBehind(size_t held_tokens = 0);
  // Keeps `lease` in place of the last, until the reader lets go.
  void Hold(std::shared_ptr<void> lease);
  bool ended() const;

  // The reader's side. Poll() and OnReady() are those of TokenStream.

  StreamChunk Poll();
  void OnReady(std::function<void()> callback);
  // Ends the stream with `error` and stops the writer, unless it has ended.
  void Abort(absl::Status error);

 private:
  bool IsReady() const;

  const std::function<void(const Outcome&)> on_end_;
  mutable std::mutex mutex_;
  StreamChunk unread_;
  WriterHooks hooks_;
  std::function<void()> on_ready_;
  std::shared_ptr<void> lease_;
  bool paused_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TOKEN_CHANNEL_H_
