#include "services/text/token_scores.h"

#include <optional>

namespace lockstep {

Logprobs ToLogprobs(TokenId token, const TokenScores& scores,
                    const Tokenizer* tokenizer) {
  const auto candidate = [tokenizer](TokenId id, float logprob) {
    return Candidate{id, logprob,
                     tokenizer == nullptr ? "" : tokenizer->TokenBytes(id)};
  };
  Logprobs logprobs = {.chosen = candidate(token, scores.logprob)};
  logprobs.top.reserve(scores.top.size());
  for (const auto& [id, logprob] : scores.top) {
    logprobs.top.push_back(candidate(id, logprob));
  }
  return logprobs;
}

std::vector<Token> ToPromptTokens(std::span<const TokenId> prompt,
                                  std::span<const TokenScores> scores,
                                  const Tokenizer* tokenizer) {
  // It is not finished: the answer completes a character that the prompt cuts.
  std::optional<Tokenizer::Stream> stream;
  if (tokenizer != nullptr) {
    stream.emplace(*tokenizer, /*skip_special_tokens=*/false);
  }
  std::vector<Token> tokens(prompt.size());
  for (size_t i = 0; i < prompt.size(); ++i) {
    tokens[i].id = prompt[i];
    if (stream) stream->Push(prompt[i], tokens[i].text);
    if (i > 0 && i <= scores.size()) {
      tokens[i].logprobs = ToLogprobs(prompt[i], scores[i - 1], tokenizer);
    }
  }
  return tokens;
}

}  // namespace lockstep
