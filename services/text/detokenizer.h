#ifndef LOCKSTEP_SERVICES_TEXT_DETOKENIZER_H_
#define LOCKSTEP_SERVICES_TEXT_DETOKENIZER_H_

#include <span>
#include <string>

#include "core/token.h"
#include "models/tokenizer/tokenizer.h"

namespace lockstep {

// Turns a stream of tokens into pieces of text, each of them valid UTF-8.
// Special tokens give no text. Thread-compatible.
class Detokenizer {
 public:
  // The text continues `prompt`, which decides such things as a leading space.
  // `tokenizer` must outlive this object.
  Detokenizer(const Tokenizer& tokenizer, std::span<const TokenId> prompt);

  // The text that `token` completes. An unfinished character is held back.
  std::string Push(TokenId token);

  // As Push(), but a special token is spelled out.
  std::string Spell(TokenId token);

  // What is still held back when the stream ends.
  std::string Flush();

 private:
  Tokenizer::Stream stream_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_DETOKENIZER_H_
