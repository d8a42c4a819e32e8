#ifndef LOCKSTEP_WORKER_STEP_PLAN_H_
#define LOCKSTEP_WORKER_STEP_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/sampling_params.h"
#include "core/token.h"
#include "worker/page_pool.h"

namespace lockstep {

// What every rank does in one step. Rank 0 decides it.
struct StepPlan {
  // The next tokens of one sequence.
  struct Chunk {
    int32_t first_position = 0;
    int32_t token_count = 0;
    // Whether the chunk ends the known tokens, so that the next one is drawn.
    bool samples = false;
    SamplingParams sampling;

    int32_t end_position() const { return first_position + token_count; }
    int64_t page_count() const {
      return ops::DivideRoundingUp(end_position(), ops::kPageTokens);
    }
  };

  bool empty() const { return chunks.empty(); }
  // Keeps the memory.
  void Clear();

  // Ranks of one group are the same build, so the words need no versioning.
  void Encode(std::vector<int32_t>& words) const;
  void Decode(std::span<const int32_t> words);

  std::vector<Chunk> chunks;
  std::vector<TokenId> tokens;  // Those of each chunk in turn.
  std::vector<PageId> pages;    // For each chunk, all up to its end.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_PLAN_H_
