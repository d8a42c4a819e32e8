#include "services/text/detokenizer.h"

namespace lockstep {

Detokenizer::Detokenizer(const Tokenizer& tokenizer,
                         std::span<const TokenId> prompt)
    : stream_(tokenizer, /*skip_special_tokens=*/true) {
  // The prompt is decoded only for the state that it leaves.
  for (const TokenId token : prompt) Push(token);
}

std::string Detokenizer::Push(TokenId token) {
  std::string text;
  stream_.Push(token, text);
  return text;
}

std::string Detokenizer::Spell(TokenId token) {
  std::string text;
  stream_.Spell(token, text);
  return text;
}

std::string Detokenizer::Flush() {
  std::string text;
  stream_.Finish(text);
  return text;
}

}  // namespace lockstep
