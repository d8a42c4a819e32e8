#ifndef LOCKSTEP_WORKER_SEQUENCE_H_
#define LOCKSTEP_WORKER_SEQUENCE_H_

#include <memory>
#include <span>
#include <vector>

#include "core/engine.h"
#include "worker/drafter.h"
#include "worker/page_pool.h"
#include "worker/peak_tracker.h"
#include "worker/state_pool.h"
#include "worker/step_plan.h"
#include "worker/valid_request.h"

namespace lockstep {

// What a step gave for one of its chunks. Whoever takes it may move from it.
struct ChunkResult {
  std::span<const TokenId> tokens;       // Of each draw.
  std::span<std::vector<float>> logits;  // Likewise, if they are returned.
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

  // How many tokens the last draw of its next chunk is penalized for.
  int history_count() const;
  bool scores_prompt() const { return request.prompt_logprobs && !answered; }
  bool is_inspected() const {
    return request.attention != AttentionParts::kNone && !answered;
  }
  bool reads_prefix_cache() const {
    return request.use_prefix_cache && !scores_prompt() && !is_inspected();
  }

  // The longest draft that its options allow now.
  int room_to_draft() const;
  // While it decodes: has its next chunk verify `count` of the drafter's
  // guesses, or as many as there are pages for.
  void Draft(int count);

  // Adds its next `token_count` tokens to `plan`, and any draft, but no image's
  // pixels.
  void AddChunk(int token_count, StepPlan& plan);
  // Takes the result of its oldest open chunk. One that samples adds an output,
  // and one more for each guess that was right. A negative token is an error.
  void Take(const StepPlan::Chunk& chunk, const ChunkResult& result,
            std::vector<EngineOutput>& outputs);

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
  Drafter drafter;
  // The guesses of its latest chunk. They join the tokens, and count as
  // computed, only once they are drawn, so no page is published with one.
  std::vector<TokenId> draft;

  // While it runs: a number below --max-running that no other has, and which of
  // its lists of biases the ranks hold there.
  int seat = 0;
  const std::vector<TokenBias>* seated_biases = nullptr;

 private:
  void AddDraw(StepPlan::Chunk& chunk, StepPlan& plan);
  void TakePromptReports(const StepPlan::Chunk& chunk,
                         const ChunkResult& result);
  EngineOutput TakeDraw(const StepPlan::Chunk& chunk, const ChunkResult& result,
                        int draw);
  void Resolve(EngineOutput& output);

  // These two grow chunk by chunk, and leave with the first token.
  std::vector<TokenScores> prompt_scores_;
  std::shared_ptr<AttentionSnapshot> attention_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SEQUENCE_H_
