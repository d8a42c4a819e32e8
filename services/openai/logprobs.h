#ifndef LOCKSTEP_SERVICES_OPENAI_LOGPROBS_H_
#define LOCKSTEP_SERVICES_OPENAI_LOGPROBS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/stream_chunk.h"
#include "services/openai/json.h"

namespace lockstep::openai {

// A token's bytes as JSON can hold them. Those that are not whole characters
// are written as OpenAI does, "bytes:\xe2\x82", so that tokens stay distinct.
std::string PrintPiece(const std::string& piece);

// The `logprobs` of a chat choice.
Json ChatLogprobs(std::span<const Token> tokens);

// Gathers the `logprobs` of a text choice, over the events of a stream too.
class TextLogprobs {
 public:
  // `echoed` is the text that the answer begins with. What the tokenizer put
  // before it, such as a BOS, takes no room there.
  void AddPrompt(std::span<const Token> tokens, std::string_view echoed);
  void AddAnswer(std::span<const Token> tokens);

  // What has been added since the last call.
  Json Take();

 private:
  void Add(const Token& token, int64_t offset);

  Json::array_t tokens_;
  Json::array_t logprobs_;
  Json::array_t top_;
  Json::array_t offsets_;
  int64_t characters_ = 0;  // Of the choice's text so far.
};

// The tokens' text.
std::string JoinText(std::span<const Token> tokens);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_LOGPROBS_H_
