#include "worker/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep {

Scheduler::Sequence::Sequence(RequestId id, ValidRequest request,
                              PagePool& pool)
    : id(id), request(std::move(request)), lease(pool) {}

absl::Status Scheduler::Submit(RequestId id, ValidRequest request) {
  CHECK(request.max_length <= limits_.pages * ops::kPageTokens);
  const bool resumes = std::ssize(request.tokens) > request.prompt_length;
  if (std::ssize(index_) >=
      (int64_t{limits_.max_running} + limits_.max_waiting) *
          (resumes ? 2 : 1)) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the queue is full with %d requests (--max-waiting); try "
                 "again later",
                 index_.size());
  }
  waiting_.emplace_back(id, std::move(request), pool_).memory =
      memory_.StartWatch();
  CHECK(index_.emplace(id, std::prev(waiting_.end())).second);
  return absl::OkStatus();
}

void Scheduler::Cancel(RequestId id) {
  const auto node = index_.extract(id);
  if (node.empty()) return;
  const auto sequence = node.mapped();
  (sequence->lease.pages().empty() ? waiting_ : running_).erase(sequence);
}

const StepPlan& Scheduler::Plan() {
  CHECK(uncommitted() < std::ssize(steps_));
  plan_.Clear();
  chunk_owners_.clear();
  PlanDecodes();
  PlanPrefills();
  if (!plan_.empty()) AdvancePastPlan();
  return plan_;
}

void Scheduler::PlanDecodes() {
  for (auto sequence = running_.begin(); sequence != running_.end();
       ++sequence) {
    if (!sequence->decoding) continue;
    // Its last token is being drawn.
    if (sequence->length() == sequence->request.max_length) continue;
    while (!sequence->lease.GrowTo(sequence->length())) {
      const bool is_newest = std::next(sequence) == running_.end();
      PreemptNewest();
      if (is_newest) return;
    }
    AddChunk(*sequence, 1);
  }
}

void Scheduler::PlanPrefills() {
  AdmitWhileThereIsRoom();
  prefilling_.clear();
  for (Sequence& sequence : running_) {
    if (sequence.decoding) continue;
    SkipCachedTokens(sequence);
    sequence.granted = 0;
    prefilling_.push_back(&sequence);
  }
  if (prefilling_.empty()) return;

  int budget = PrefillBudget();
  const auto grant = [&budget](Sequence& sequence, int most) {
    const int count = std::min(most, sequence.remaining() - sequence.granted);
    sequence.granted += count;
    budget -= count;
  };
  Sequence& oldest = *prefilling_.front();
  grant(oldest, (budget + 1) / 2);
  // Prompts of a like length wait instead, since they may share its pages.
  for (Sequence* sequence : prefilling_) {
    if (sequence->remaining() <= oldest.remaining() / 2) {
      grant(*sequence, budget);
    }
  }
  for (Sequence* sequence : prefilling_) {
    grant(*sequence, budget);
    if (sequence->granted > 0) AddChunk(*sequence, sequence->granted);
  }
}

int Scheduler::PrefillBudget() const {
  if (plan_.empty()) return limits_.max_prefill_tokens;
  // Deep in a prompt, fewer tokens make the same stall.
  const int cost =
      1 + prefilling_.front()->computed / limits_.double_cost_position;
  return std::clamp(limits_.max_interleaved_tokens / cost, 1,
                    limits_.max_prefill_tokens);
}

void Scheduler::SkipCachedTokens(Sequence& sequence) {
  if (!sequence.request.use_prefix_cache) return;
  const int cached = sequence.lease.Reuse(sequence.tokens());
  if (cached <= sequence.computed) return;
  if (!sequence.answered) {
    const int prompt = sequence.request.prompt_length;
    sequence.cached_prompt_tokens +=
        std::min(cached, prompt) - std::min(sequence.computed, prompt);
  }
  sequence.computed = cached;
}

void Scheduler::AdmitWhileThereIsRoom() {
  while (!waiting_.empty() && std::ssize(running_) < limits_.max_running) {
    Sequence& next = waiting_.front();
    if (next.placeholders > 0) return;  // It has just been preempted.
    if (!next.lease.Start(next.tokens(), next.request.use_prefix_cache)) return;
    running_.splice(running_.end(), waiting_, waiting_.begin());
  }
}

void Scheduler::PreemptNewest() {
  Sequence& sequence = running_.back();
  sequence.lease.Release();
  sequence.computed = 0;
  sequence.decoding = false;
  if (!sequence.answered) sequence.cached_prompt_tokens = 0;
  waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  ++preemptions_;
}

void Scheduler::AddChunk(Sequence& sequence, int token_count) {
  const bool samples = token_count == sequence.remaining();
  const StepPlan::Chunk chunk = {
      .first_position = sequence.computed,
      .token_count = token_count,
      .samples = samples,
      .returns_logits = samples && sequence.request.want_logits,
      .sampling = sequence.request.sampling};
  plan_.chunks.push_back(chunk);
  std::ranges::copy(sequence.tokens().subspan(sequence.computed, token_count),
                    std::back_inserter(plan_.tokens));
  std::ranges::copy(sequence.lease.pages().first(chunk.page_count()),
                    std::back_inserter(plan_.pages));
  chunk_owners_.push_back(&sequence);
}

// Publishing can free a page that this step writes, so it comes after all of
// the step's pages have been handed out.
void Scheduler::AdvancePastPlan() {
  PlannedStep& step = steps_[planned_++ % steps_.size()];
  step.memory_bytes =
      limits_.fixed_bytes + pool_.leased() * limits_.bytes_per_page;
  memory_.Record(step.memory_bytes);
  std::vector<RequestId>& draws = step.draws;
  draws.clear();
  for (size_t i = 0; i < chunk_owners_.size(); ++i) {
    Sequence& sequence = *chunk_owners_[i];
    sequence.computed = plan_.chunks[i].end_position();
    PublishPages(sequence);
    if (!plan_.chunks[i].samples) continue;
    sequence.request.tokens.push_back(
        StepPlan::Placeholder(static_cast<int>(draws.size())));
    ++sequence.placeholders;
    sequence.decoding = true;
    sequence.answered = true;
    draws.push_back(sequence.id);
  }
}

void Scheduler::PublishPages(Sequence& sequence) {
  if (!sequence.request.use_prefix_cache) return;
  sequence.lease.Publish(
      sequence.tokens().first(std::min(sequence.computed, sequence.known())));
}

std::vector<EngineOutput> Scheduler::Commit(StepResult& result) {
  CHECK(uncommitted() > 0);
  const PlannedStep& step = steps_[committed_++ % steps_.size()];
  const std::vector<RequestId>& draws = step.draws;
  CHECK(result.tokens.size() == draws.size());
  std::vector<EngineOutput> outputs;
  outputs.reserve(draws.size());
  for (size_t row = 0; row < draws.size(); ++row) {
    const auto found = index_.find(draws[row]);
    if (found == index_.end()) continue;
    Sequence& sequence = *found->second;
    EngineOutput& output =
        outputs.emplace_back(Resolve(sequence, result.tokens[row]));
    if (row < result.logits.size()) {
      output.logits = std::move(result.logits[row]);
    }
    output.memory = {.peak_bytes = memory_.Peak(sequence.memory),
                     .active_bytes = step.memory_bytes};
    if (sequence.request.want_step_times) output.step_times = result.times;
    PublishPages(sequence);
    if (output.ends_request()) Cancel(sequence.id);
  }
  return outputs;
}

EngineOutput Scheduler::Resolve(Sequence& sequence, TokenId token) {
  EngineOutput output = {.id = sequence.id,
                         .position = sequence.known(),
                         .cached_tokens = sequence.cached_prompt_tokens};
  if (token < 0) {
    output.status = absl::InternalError(
        "the model computed NaN or infinite logits; its weights may be "
        "damaged");
    return output;
  }
  output.token = token;
  sequence.request.tokens[sequence.known()] = token;
  --sequence.placeholders;
  if (std::ranges::binary_search(sequence.request.stop_tokens, token)) {
    output.finish_reason = FinishReason::kStop;
  } else if (sequence.known() == sequence.request.max_length) {
    output.finish_reason = FinishReason::kLength;
  }
  return output;
}

}  // namespace lockstep
