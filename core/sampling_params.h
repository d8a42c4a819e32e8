#ifndef LOCKSTEP_CORE_SAMPLING_PARAMS_H_
#define LOCKSTEP_CORE_SAMPLING_PARAMS_H_

#include <cstdint>

namespace lockstep {

// How a token is drawn from logits: the penalties, temperature, top-k, top-p on
// the mass that top-k kept, then min-p. The draw is a function of (seed,
// position) alone.
struct SamplingParams {
  float temperature = 0;  // 0 is greedy; ties take the lowest id.
  int32_t top_k = 0;      // 0, or the vocabulary size or more, is off.
  float top_p = 1;        // 0, or 1 or more, is off.
  uint64_t seed = 0;
  float min_p = 0;  // A share of the best token's probability, from 0 to 1.

  // These act on the ids that have been generated, not on the prompt's.
  float repeat_penalty = 1;     // Divides a positive logit, multiplies others.
  float presence_penalty = 0;   // Is then subtracted once,
  float frequency_penalty = 0;  // and this once for each occurrence.
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_SAMPLING_PARAMS_H_
