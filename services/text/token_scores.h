#ifndef LOCKSTEP_SERVICES_TEXT_TOKEN_SCORES_H_
#define LOCKSTEP_SERVICES_TEXT_TOKEN_SCORES_H_

#include <cstdint>
#include <optional>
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

// About the most memory that a server holds for such a token: its own, and its
// copies in a response's message and bytes. `alternatives` is unset if it has
// no scores.
inline int64_t AnswerTokenBytes(std::optional<int> alternatives) {
  constexpr int64_t kTokenBytes = 320;
  constexpr int64_t kCandidateBytes = 176;
  return kTokenBytes + (kCandidateBytes * (alternatives.value_or(-1) + 1));
}

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_TOKEN_SCORES_H_
