#ifndef LOCKSTEP_WORKER_SEQUENCE_H_
#define LOCKSTEP_WORKER_SEQUENCE_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/engine.h"
#include "worker/page_pool.h"
#include "worker/peak_tracker.h"
#include "worker/state_pool.h"
#include "worker/step_plan.h"
#include "worker/valid_request.h"

namespace lockstep {

// What a step gave for one of its chunks. Whoever takes it may move from it.
struct ChunkResult {
  TokenId token = 0;
  std::vector<float>* logits = nullptr;
  std::span<TokenScores> scores;
  AttentionSnapshot* attention = nullptr;
};

// One open request: how far it has come, what it asks of a step, and what it
// makes of the result. The Scheduler decides when it runs.
struct Sequence {
  Sequence(RequestId id, ValidRequest request, PagePool& pool,
           StatePool& states);

  int length() const { return static_cast<int>(request.tokens.size()); }
  int remaining() const { return length() - computed; }
  int known() const { return length() - placeholders; }
  std::span<const TokenId> tokens() const { return request.tokens; }

  // How many tokens its next draw is penalized for.
  int history_count() const;
  bool scores_prompt() const { return request.prompt_logprobs && !answered; }
  bool is_inspected() const {
    return request.attention != AttentionParts::kNone && !answered;
  }
  bool reads_prefix_cache() const {
    return request.use_prefix_cache && !scores_prompt() && !is_inspected();
  }

  // Adds its next `token_count` tokens to `plan`, but no image's pixels.
  void AddChunk(int token_count, StepPlan& plan);
  // Takes the result of its oldest open chunk. One that samples gives an
  // output, which is an error if the token is negative.
  std::optional<EngineOutput> Take(const StepPlan::Chunk& chunk,
                                   const ChunkResult& result);

  const RequestId id;
  ValidRequest request;  // Its tokens grow.
  PagePool::Lease lease;
  StatePool::Lease state;  // That after the `computed` tokens.
  int computed = 0;        // Tokens whose keys and values have been planned.
  int placeholders = 0;    // Its last tokens, which are still being drawn.
  bool replays = request.moved;  // Whether it was moved or preempted.
  bool decoding = false;
  bool answered = false;  // Whether a draw has been planned for it.
  int cached_prompt_tokens = 0;
  int granted = 0;    // Its share of the step that is being planned.
  int next_stop = 0;  // Where that share must end, if not before.
  PeakTracker::Watch memory;

  // While it runs: a number below --max-running that no other has, and which of
  // its lists of biases the ranks hold there.
  int seat = 0;
  const std::vector<TokenBias>* seated_biases = nullptr;

 private:
  void AddDraw(StepPlan::Chunk& chunk, StepPlan& plan);
  void TakePromptReports(const StepPlan::Chunk& chunk,
                         const ChunkResult& result);
  void Resolve(EngineOutput& output);

  // These two grow chunk by chunk, and leave with the first token.
  std::vector<TokenScores> prompt_scores_;
  std::shared_ptr<AttentionSnapshot> attention_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SEQUENCE_H_
