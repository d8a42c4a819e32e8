#ifndef LOCKSTEP_CORE_TOKEN_H_
#define LOCKSTEP_CORE_TOKEN_H_

#include <cstdint>

namespace lockstep {

// An index into a model's vocabulary.
using TokenId = int32_t;

// Why a generation ended without an error.
enum class FinishReason {
  kStop,       // A stop token was emitted, or a stop string.
  kLength,     // `max_tokens` or the end of the context was reached.
  kToolCalls,  // As kStop, after calling a tool. No engine gives it.
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TOKEN_H_
