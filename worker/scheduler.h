#ifndef LOCKSTEP_WORKER_SCHEDULER_H_
#define LOCKSTEP_WORKER_SCHEDULER_H_

#include <cstdint>
#include <limits>
#include <list>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "core/engine.h"
#include "worker/page_pool.h"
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
};

// Picks what runs next. No threads, clock, tensors or I/O: the same calls yield
// the same plans. Thread-compatible.
//
// Requests start in the order in which they came. Each step gives one token to
// every request that is decoding, and a budget of tokens to prompts: the oldest
// gets at least half, and much shorter ones may pass it with the rest. When
// pages run out the newest request loses its own, and is replayed later.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits)
      : limits_(limits), pool_(limits.pages) {}

  // `id` must be new. ResourceExhausted if too many are waiting, though a
  // request that resumes an answer may find the queue twice as long.
  absl::Status Submit(RequestId id, ValidRequest request);
  // Ignores an unknown `id`.
  void Cancel(RequestId id);

  // Empty only if there are no requests. Otherwise Commit() must come next.
  const StepPlan& Plan();
  // Takes a token for each chunk of the plan that samples, and returns an
  // output for each. A negative token fails its request.
  std::vector<EngineOutput> Commit(std::span<const TokenId> sampled);

  bool idle() const { return index_.empty(); }
  int64_t preemptions() const { return preemptions_; }
  const PagePool& pool() const { return pool_; }

 private:
  struct Sequence {
    Sequence(RequestId id, ValidRequest request, PagePool& pool);

    int length() const { return static_cast<int>(request.tokens.size()); }
    int remaining() const { return length() - computed; }
    std::span<const TokenId> tokens() const { return request.tokens; }

    const RequestId id;
    ValidRequest request;  // Its tokens grow.
    PagePool::Lease lease;
    int computed = 0;  // Tokens whose keys and values are in the pages.
    bool decoding = false;
    bool answered = false;  // Whether it has had an output.
    int cached_prompt_tokens = 0;
    int granted = 0;  // Its share of the step that is being planned.
  };
  using Queue = std::list<Sequence>;

  void PlanDecodes();
  void PlanPrefills();
  int PrefillBudget() const;
  static void SkipCachedTokens(Sequence& sequence);
  void AdmitWhileThereIsRoom();
  void PreemptNewest();
  void AddChunk(Sequence& sequence, int token_count);
  static EngineOutput Append(Sequence& sequence, TokenId token);
  void Remove(RequestId id);

  const SchedulerLimits limits_;
  PagePool pool_;  // Outlives the sequences that lease from it.
  // Oldest first. Those that hold pages are all older than those that wait.
  Queue running_;
  Queue waiting_;
  absl::flat_hash_map<RequestId, Queue::iterator> index_;

  StepPlan plan_;
  std::vector<Sequence*> planned_;     // One for each chunk, until Commit().
  std::vector<Sequence*> prefilling_;  // Kept for its memory.
  int64_t preemptions_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SCHEDULER_H_
