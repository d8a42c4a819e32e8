#ifndef LOCKSTEP_CORE_SAMPLING_PARAMS_H_
#define LOCKSTEP_CORE_SAMPLING_PARAMS_H_

#include <cstdint>

namespace lockstep {

// How a token is drawn from logits: temperature, then top-k, then top-p on the
// mass that top-k kept. The draw is a function of (seed, position) alone.
struct SamplingParams {
  float temperature = 0;  // 0 is greedy; ties take the lowest id.
  int32_t top_k = 0;      // 0, or the vocabulary size or more, is off.
  float top_p = 1;        // 0, or 1 or more, is off.
  uint64_t seed = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_SAMPLING_PARAMS_H_
