#ifndef LOCKSTEP_WORKER_SCHEDULER_H_
#define LOCKSTEP_WORKER_SCHEDULER_H_

#include <array>
#include <cstdint>
#include <limits>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "core/engine.h"
#include "worker/draft_policy.h"
#include "worker/page_pool.h"
#include "worker/peak_tracker.h"
#include "worker/prefill_budget.h"
#include "worker/sequence.h"
#include "worker/state_pool.h"
#include "worker/step_plan.h"
#include "worker/valid_request.h"

namespace lockstep {

// See EngineOptions.
struct SchedulerLimits {
  int64_t pages = 0;  // At least enough for one whole context.
  int max_prefill_tokens = 0;
  int max_interleaved_tokens = 0;
  int max_running = 0;
  int max_waiting = 0;
  // Where attention has made a token twice as costly as the first.
  int double_cost_position = std::numeric_limits<int>::max();
  // How many more rows of logits than `max_running` a step may have. Each token
  // of a prompt that is scored takes one.
  int extra_logit_rows = 0;
  int max_inspected_tokens = std::numeric_limits<int>::max();  // In a step.
  // Over all ranks: the memory of weights and buffers, of a page and of a slot.
  int64_t fixed_bytes = 0;
  int64_t bytes_per_page = 0;
  int64_t bytes_per_slot = 0;
  // 0 for a model without recurrent state, and else at least `max_running`.
  int64_t state_slots = 0;
  // The pixels of all open requests. One request alone may have more.
  int64_t max_pixel_bytes = int64_t{1} << 30;
  DraftCosts drafts;  // A model with recurrent state drafts nothing.
};

struct SchedulerTotals {
  int64_t prefill_tokens = 0;
  int64_t decode_tokens = 0;  // Without the guesses that were wrong.
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  // Of the prompts that may read the prefix cache, each as its prefill ends.
  int64_t queried_tokens = 0;
  int64_t hit_tokens = 0;
  int64_t preemptions = 0;
};

// Picks what runs next. No threads, clock, tensors or I/O: the same calls yield
// the same plans. Thread-compatible.
//
// Requests start in the order in which they came, but those that were
// preempted or moved go ahead of the new. Each step gives one token to
// every request that is decoding, and a budget of tokens to prompts: the oldest
// gets at least half, and much shorter ones may pass it with the rest. When
// pages run out the newest request loses its own, and is replayed later.
//
// An image runs whole, so it may exceed the budget of tokens. The limits on
// rows of logits and on inspected tokens must allow for one.
//
// A model with recurrent state reuses a prefix only as far as a snapshot of
// that state, so its prompts pause where one is worth keeping.
//
// A step with no prompt in it may also verify drafts, which DraftPolicy picks.
//
// A step may be planned while the one before it runs. Steps run in order, so a
// page counts as filled, and may be handed on, as soon as its step is planned.
// Only a step with drafts must be committed before the next is planned.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits);

  // `id` must be new. ResourceExhausted if too many are waiting, or too many
  // images, though a request that was moved, or resumes an answer, may find the
  // queue twice as long.
  absl::Status Submit(RequestId id, ValidRequest request);
  // Ignores an unknown `id`.
  void Cancel(RequestId id);

  // At most one earlier step may be uncommitted. Unless the plan is empty, it
  // needs a Commit(). It is empty only if all requests, if any, wait for one.
  const StepPlan& Plan();
  // Takes the result of the oldest uncommitted step, and moves from it.
  // Returns the outputs of each request that has not ended meanwhile, in order.
  // A negative token fails its request.
  std::vector<EngineOutput> Commit(StepResult& result);

  int uncommitted() const { return static_cast<int>(planned_ - committed_); }
  bool idle() const { return index_.empty(); }
  const SchedulerTotals& totals() const { return totals_; }
  EngineLoad load() const;  // Without `turns`.
  const PagePool& pool() const { return pool_; }
  const StatePool& states() const { return states_; }

 private:
  using Queue = std::list<Sequence>;

  // What it takes to hand out a step's result.
  struct PlannedStep {
    std::vector<StepPlan::Chunk> chunks;
    std::vector<RequestId> owners;  // Of each chunk.
    int64_t memory_bytes = 0;
  };

  bool AwaitsDrafts() const;
  void FindDecoding();
  void PlanDecodes();
  void PlanPrefills();
  PrefillBudget BudgetOfStep() const;
  int PrefillTokens() const;
  bool CanResume(const Sequence& sequence, PrefixId prefix) const;
  // Returns how many of its tokens published pages hold.
  int SkipCachedTokens(Sequence& sequence);
  void SkipTo(Sequence& sequence, int position);
  int NextStop(const Sequence& sequence, int cached) const;
  void AdmitWhileThereIsRoom();
  // False if it left any of `queue` waiting.
  bool AdmitFrom(Queue& queue);
  Queue& QueueOf(const Sequence& sequence);
  void PreemptNewest();
  void AddChunk(Sequence& sequence, int token_count);
  void AddPixels(const Sequence& sequence);
  void AdvancePastPlan();
  void CountChunk(const Sequence& sequence, const StepPlan::Chunk& chunk);
  void Publish(Sequence& sequence);
  void Conclude(Sequence& sequence, std::span<EngineOutput> outputs,
                const StepTimes& times, int64_t memory_bytes);

  const SchedulerLimits limits_;
  // These two outlive the sequences that lease from them.
  StatePool states_;
  PagePool pool_;
  Queue running_;  // In the order in which they started.
  Queue replays_;  // The preempted, then the moved.
  Queue waiting_;  // The rest, oldest first.
  absl::flat_hash_map<RequestId, Queue::iterator> index_;
  std::vector<int> free_seats_;
  int64_t pixel_bytes_ = 0;

  DraftPolicy drafts_;
  StepPlan plan_;
  // The image whose encoding the ranks have kept, if it may be reused.
  std::optional<ImageDigest> encoded_image_;
  std::vector<Sequence*> chunk_owners_;  // Only while a plan is being made.
  std::vector<Sequence*> decoding_;      // Likewise.
  std::vector<Sequence*> prefilling_;    // Likewise.
  std::array<PlannedStep, 2> steps_;     // Step n is at n % 2.
  PeakTracker memory_;
  int64_t planned_ = 0;
  int64_t committed_ = 0;
  SchedulerTotals totals_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SCHEDULER_H_
