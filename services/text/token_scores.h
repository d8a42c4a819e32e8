#ifndef LOCKSTEP_SERVICES_TEXT_TOKEN_SCORES_H_
#define LOCKSTEP_SERVICES_TEXT_TOKEN_SCORES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine.h"
#include "core/stream_chunk.h"
#include "models/tokenizer/tokenizer.h"

// An engine's scores as a client gets them. With a null `tokenizer` they have
// no pieces and no text.
namespace lockstep {

Logprobs ToLogprobs(TokenId token, const TokenScores& scores,
                    const Tokenizer* tokenizer);

// `scores` start at the prompt's second token.
std::vector<Token> ToPromptTokens(std::span<const TokenId> prompt,
                                  std::span<const TokenScores> scores,
                                  const Tokenizer* tokenizer);

// About the memory of so many tokens, each with so many `alternatives`.
inline int64_t ScoredTokenBytes(size_t tokens, size_t alternatives) {
  return static_cast<int64_t>(
      tokens * (sizeof(Token) + (alternatives * sizeof(Candidate))));
}

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_TOKEN_SCORES_H_
