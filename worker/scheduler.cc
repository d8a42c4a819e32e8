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
  waiting_.emplace_back(id, std::move(request), pool_);
  CHECK(index_.emplace(id, std::prev(waiting_.end())).second);
  return absl::OkStatus();
}

void Scheduler::Cancel(RequestId id) {
  CHECK(planned_.empty());
  Remove(id);
}

void Scheduler::Remove(RequestId id) {
  const auto node = index_.extract(id);
  if (node.empty()) return;
  const auto sequence = node.mapped();
  (sequence->lease.pages().empty() ? waiting_ : running_).erase(sequence);
}

const StepPlan& Scheduler::Plan() {
  CHECK(planned_.empty());
  plan_.Clear();
  PlanDecodes();
  PlanPrefills();
  return plan_;
}

void Scheduler::PlanDecodes() {
  for (auto sequence = running_.begin(); sequence != running_.end();
       ++sequence) {
    if (!sequence->decoding) continue;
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
  if (planned_.empty()) return limits_.max_prefill_tokens;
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
  const StepPlan::Chunk chunk = {.first_position = sequence.computed,
                                 .token_count = token_count,
                                 .samples = token_count == sequence.remaining(),
                                 .sampling = sequence.request.sampling};
  plan_.chunks.push_back(chunk);
  std::ranges::copy(sequence.tokens().subspan(sequence.computed, token_count),
                    std::back_inserter(plan_.tokens));
  std::ranges::copy(sequence.lease.pages().first(chunk.page_count()),
                    std::back_inserter(plan_.pages));
  planned_.push_back(&sequence);
}

std::vector<EngineOutput> Scheduler::Commit(std::span<const TokenId> sampled) {
  CHECK(std::ssize(sampled) ==
        std::ranges::count(plan_.chunks, true, &StepPlan::Chunk::samples));
  std::vector<EngineOutput> outputs;
  outputs.reserve(sampled.size());
  for (size_t i = 0; i < planned_.size(); ++i) {
    Sequence& sequence = *planned_[i];
    sequence.computed = plan_.chunks[i].end_position();
    if (sequence.request.use_prefix_cache) {
      sequence.lease.Publish(sequence.tokens().first(sequence.computed));
    }
    if (!plan_.chunks[i].samples) continue;
    outputs.push_back(Append(sequence, sampled[outputs.size()]));
    if (outputs.back().ends_request()) Remove(sequence.id);
  }
  planned_.clear();
  return outputs;
}

EngineOutput Scheduler::Append(Sequence& sequence, TokenId token) {
  EngineOutput output = {.id = sequence.id,
                         .position = sequence.length(),
                         .cached_tokens = sequence.cached_prompt_tokens};
  if (token < 0) {
    output.status = absl::InternalError(
        "the model computed NaN or infinite logits; its weights may be "
        "damaged");
    return output;
  }
  output.token = token;
  sequence.request.tokens.push_back(token);
  sequence.decoding = true;
  sequence.answered = true;
  if (std::ranges::binary_search(sequence.request.stop_tokens, token)) {
    output.finish_reason = FinishReason::kStop;
  } else if (sequence.length() == sequence.request.max_length) {
    output.finish_reason = FinishReason::kLength;
  }
  return output;
}

}  // namespace lockstep
