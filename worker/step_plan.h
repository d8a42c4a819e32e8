#ifndef LOCKSTEP_WORKER_STEP_PLAN_H_
#define LOCKSTEP_WORKER_STEP_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine.h"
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
    bool returns_logits = false;  // Those that the token is drawn from.
    SamplingParams sampling;

    int32_t end_position() const { return first_position + token_count; }
    int64_t page_count() const {
      return ops::DivideRoundingUp(end_position(), ops::kPageTokens);
    }
  };

  // Stands for the token that the step before this one draws in `row`, which
  // the host may not have seen yet. ops::FeedTokens fills it in.
  static constexpr TokenId Placeholder(int row) { return -1 - row; }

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

// What a step gives, with a row for each chunk that samples.
struct StepResult {
  std::vector<TokenId> tokens;
  // Empty for a row that returns none. It may have fewer rows than `tokens`.
  std::vector<std::vector<float>> logits;
  StepTimes times;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_PLAN_H_
