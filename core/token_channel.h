#ifndef LOCKSTEP_CORE_TOKEN_CHANNEL_H_
#define LOCKSTEP_CORE_TOKEN_CHANNEL_H_

#include <cstddef>
#include <functional>
#include <mutex>

#include "absl/status/status.h"
#include "core/stream_chunk.h"

namespace lockstep {

// Carries one generation from a backend to the TokenStream that reads it.
// Thread-safe. No call blocks, and no callback runs under the channel's lock.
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

  // The writer's side.

  // False if the reader has cancelled already.
  [[nodiscard]] bool Attach(WriterHooks hooks);
  // May run the reader's callback. All that follows an outcome is dropped.
  void Push(StreamChunk chunk);
  void Fail(absl::Status error);
  // If true, the writer must stop producing until `resume` is called.
  [[nodiscard]] bool PauseIfBehind();
  bool ended() const;

  // The reader's side. Poll() and OnReady() are those of TokenStream.

  StreamChunk Poll();
  void OnReady(std::function<void()> callback);
  // Ends the stream with `error` and stops the writer, unless it has ended.
  void Abort(absl::Status error);

 private:
  bool IsReady() const;

  mutable std::mutex mutex_;
  StreamChunk unread_;
  WriterHooks hooks_;
  std::function<void()> on_ready_;
  bool paused_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TOKEN_CHANNEL_H_
