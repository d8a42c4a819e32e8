#ifndef LOCKSTEP_CORE_STREAM_CHUNK_H_
#define LOCKSTEP_CORE_STREAM_CHUNK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/metrics.h"
#include "core/token.h"

namespace lockstep {

// A token that did or could stand at some position.
struct Candidate {
  TokenId id = 0;
  // From the model's own logits, before any bias, penalty or temperature.
  float logprob = 0;
  // The bytes that the token spells, which need not be whole characters. A
  // special token is spelled out.
  std::string piece;

  bool operator==(const Candidate&) const = default;
};

struct Logprobs {
  Candidate chosen;
  std::vector<Candidate> top;  // The likeliest first.

  bool operator==(const Logprobs&) const = default;
};

struct Token {
  TokenId id = 0;
  // Its share of the answer's text, as valid UTF-8. Empty for a stop token, a
  // special token other than a marker that is shown, one that ends within a
  // character, and one that lies in a stop string, a tool call, or thoughts
  // that are not shown.
  std::string text;
  std::optional<Logprobs> logprobs;

  bool operator==(const Token&) const = default;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments_json;  // An object.

  bool operator==(const ToolCall&) const = default;
};

// How a generation ended. After an error, only `status` is set.
struct Outcome {
  absl::Status status;
  std::optional<FinishReason> finish_reason;
  uint64_t seed = 0;
  // Equal fingerprints give equal tokens for the same request and seed.
  std::string fingerprint;
  GenerateMetrics metrics;
  std::string stop_string;  // The one that ended it, if one did.
};

// All that a generation produced between two reads.
struct StreamChunk {
  // Adds what came after this chunk.
  void Append(StreamChunk next);
  // Whether it holds anything besides an outcome.
  bool has_content() const;

  std::vector<Token> tokens;
  // The tokens' text, plus U+FFFD if a stop token cut a character short.
  std::string text;
  std::optional<Outcome> outcome;    // Set once nothing more will come.
  std::string reasoning;             // With Thinking::kCapture.
  std::vector<ToolCall> tool_calls;  // Each comes whole.
  // With `prompt_logprobs`, in the first chunk: the prompt's tokens, with the
  // text of special ones too. The first has no `logprobs`.
  std::vector<Token> prompt_tokens;
  // The number of tokens in the prompt, ahead of the outcome's metrics. It is
  // in the first chunk of a model in this process, and otherwise may be 0.
  int prompt_length = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_STREAM_CHUNK_H_
