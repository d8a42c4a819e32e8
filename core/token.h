#ifndef LOCKSTEP_CORE_TOKEN_H_
#define LOCKSTEP_CORE_TOKEN_H_

#include <cstdint>

namespace lockstep {

// An index into a model's vocabulary.
using TokenId = int32_t;

// Why a generation ended without an error.
enum class FinishReason {
  kStop,    // A stop token was emitted.
  kLength,  // `max_tokens` or the end of the context was reached.
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_TOKEN_H_
