#include "core/token_stream.h"

#include <future>
#include <ranges>
#include <utility>

#include "core/token_channel.h"

namespace lockstep {

static_assert(std::ranges::input_range<TokenStream>);

TokenStream::Iterator& TokenStream::Iterator::operator++() {
  stream_->next_.pop_front();
  stream_->WaitForNextToken();
  return *this;
}

TokenStream::TokenStream(std::shared_ptr<TokenChannel> channel)
    : channel_(std::move(channel)) {}

TokenStream::~TokenStream() {
  if (channel_ == nullptr) return;
  channel_->OnReady(nullptr);
  Cancel();
  channel_->Hold(nullptr);
}

TokenStream::Iterator TokenStream::begin() {
  WaitForNextToken();
  return Iterator(*this);
}

StreamChunk TokenStream::Poll() {
  StreamChunk chunk = channel_->Poll();
  if (chunk.outcome) outcome_ = *chunk.outcome;
  return chunk;
}

void TokenStream::OnReady(std::function<void()> callback) {
  channel_->OnReady(std::move(callback));
}

void TokenStream::Cancel() {
  channel_->Abort(absl::CancelledError("the generation was cancelled"));
}

void TokenStream::WaitForNextToken() {
  bool ended = false;
  while (next_.empty() && !ended) {
    const auto ready = std::make_shared<std::promise<void>>();
    const std::future<void> arrival = ready->get_future();
    OnReady([ready] { ready->set_value(); });
    arrival.wait();
    StreamChunk chunk = Poll();
    next_.assign(std::make_move_iterator(chunk.tokens.begin()),
                 std::make_move_iterator(chunk.tokens.end()));
    ended = chunk.outcome.has_value();
    beside_.Append({.reasoning = std::move(chunk.reasoning),
                    .tool_calls = std::move(chunk.tool_calls),
                    .prompt_tokens = std::move(chunk.prompt_tokens)});
  }
}

}  // namespace lockstep
