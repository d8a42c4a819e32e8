#ifndef LOCKSTEP_CORE_OPTIONS_H_
#define LOCKSTEP_CORE_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/token.h"

namespace lockstep {

// An unset `temperature`, `top_k` or `top_p` takes its value from the model's
// generation_config.json, and is 0 if that has none. They apply in that order.
struct GenerateOptions {
  // Clamped to the room left in the context. Unset or 0 means all of that room.
  std::optional<int> max_tokens;
  std::optional<float> temperature;  // 0 is greedy.
  std::optional<int> top_k;          // 0 is off.
  std::optional<float> top_p;        // 0, or 1 or more, is off.
  std::optional<uint64_t> seed;      // If unset, one is picked and reported.
  std::vector<TokenId> stop_tokens;  // Besides the model's own.
};

// A backend refuses a field that is set and that it cannot honour.
struct LoadOptions {
  std::string backend;     // Empty takes the default backend.
  int context_length = 0;  // 0 takes the model's own.
  int threads = 0;         // 0 takes the usable cores.
  std::string address;     // The router of the `remote` backend.
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_OPTIONS_H_
