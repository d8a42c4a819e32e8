#ifndef LOCKSTEP_CORE_STREAM_CHUNK_H_
#define LOCKSTEP_CORE_STREAM_CHUNK_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/token.h"

namespace lockstep {

struct Token {
  TokenId id = 0;
  // What the token completes, as valid UTF-8. Empty for a stop token, a special
  // token, and one that ends within a character.
  std::string text;

  bool operator==(const Token&) const = default;
};

// The counts and times of one request.
struct GenerateMetrics {
  int prompt_tokens = 0;
  int cached_tokens = 0;     // Those of the prompt that were not recomputed.
  int generated_tokens = 0;  // A stop token counts.
  // From handing the prompt to the engine until the first token.
  std::chrono::nanoseconds prefill_duration{};
  // From the first token until the last.
  std::chrono::nanoseconds decode_duration{};
  // From the call until the last token, tokenizing included.
  std::chrono::nanoseconds total_duration{};
  double prefill_tokens_per_sec = 0;
  // Leaves out the first token, which the prefill produced.
  double decode_tokens_per_sec = 0;
};

// How a generation ended. After an error, only `status` is set.
struct Outcome {
  absl::Status status;
  std::optional<FinishReason> finish_reason;
  uint64_t seed = 0;
  // Equal fingerprints give equal tokens for the same request and seed.
  std::string fingerprint;
  GenerateMetrics metrics;
};

// All that a generation produced between two reads.
struct StreamChunk {
  std::vector<Token> tokens;
  // The tokens' text, plus U+FFFD if a stop token cut a character short.
  std::string text;
  std::optional<Outcome> outcome;  // Set once nothing more will come.
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_STREAM_CHUNK_H_
