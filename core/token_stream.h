#ifndef LOCKSTEP_CORE_TOKEN_STREAM_H_
#define LOCKSTEP_CORE_TOKEN_STREAM_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/stream_chunk.h"

namespace lockstep {

class TokenChannel;

// The tokens of one generation. Read it as a range, which blocks:
//
//   TokenStream stream = model.Generate("Once upon a time", {});
//   for (const Token& token : stream) std::cout << token.text;
//   RETURN_IF_ERROR(stream.Err());
//
// or in chunks with OnReady() and Poll(), which do not. One thread reads at a
// time; any thread may Cancel(). A reader that falls far behind loses nothing:
// its generation pauses. A stream may outlive its model, and destroying it
// cancels the work.
class TokenStream {
 public:
  class Iterator {
   public:
    using value_type = Token;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(TokenStream& stream) : stream_(&stream) {}

    const Token& operator*() const { return stream_->next_.front(); }
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const {
      return stream_->next_.empty();
    }

   private:
    TokenStream* stream_;
  };

  explicit TokenStream(std::shared_ptr<TokenChannel> channel);
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): a deque allocates.
  TokenStream(TokenStream&&) = default;
  ~TokenStream();

  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

  // Takes what has arrived, which may be nothing. The outcome, once there, is
  // in every chunk.
  StreamChunk Poll();

  // Calls `callback` once, when Poll() has something to give: at once if it has
  // now, or else on a backend's or the canceller's thread. It replaces a
  // callback that still waits. It may use or destroy the stream, but must not
  // block, nor close or destroy the model.
  void OnReady(std::function<void()> callback);

  // Stops the work. Unless it had ended, the stream ends with Cancelled.
  void Cancel();

  // These tell how the stream ended, once it has been read to its end.
  const absl::Status& Err() const { return outcome_.status; }
  const GenerateMetrics& Metrics() const { return outcome_.metrics; }
  const Outcome& outcome() const { return outcome_; }

  // What reading it as a range has passed over so far.
  const std::string& reasoning() const { return beside_.reasoning; }
  const std::vector<ToolCall>& tool_calls() const { return beside_.tool_calls; }
  const std::vector<Token>& prompt_tokens() const {
    return beside_.prompt_tokens;
  }

 private:
  void WaitForNextToken();

  std::shared_ptr<TokenChannel> channel_;
  std::deque<Token> next_;  // Taken from the channel but not yet iterated over.
  StreamChunk beside_;      // All but the tokens and their text.
  Outcome outcome_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TOKEN_STREAM_H_
