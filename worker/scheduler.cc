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
  if (std::ssize(index_) >=
      int64_t{limits_.max_running} + limits_.max_waiting) {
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
  int budget = limits_.max_batch_tokens - static_cast<int>(planned_.size());
  if (!planned_.empty()) {
    budget = std::min(budget, limits_.max_interleaved_tokens);
  }
  const auto add_prefill = [&](Sequence& sequence) {
    const int count = std::min(budget, sequence.length() - sequence.computed);
    AddChunk(sequence, count);
    budget -= count;
  };
  for (Sequence& sequence : running_) {
    if (budget > 0 && !sequence.decoding) add_prefill(sequence);
  }
  while (budget > 0 && Admit()) add_prefill(running_.back());
}

bool Scheduler::Admit() {
  if (waiting_.empty() || std::ssize(running_) >= limits_.max_running) {
    return false;
  }
  Sequence& sequence = waiting_.front();
  const std::optional<int> cached = sequence.lease.Start(
      sequence.tokens(), sequence.request.use_prefix_cache);
  if (!cached) return false;
  sequence.computed = *cached;
  if (!sequence.cached_prompt_tokens) {
    sequence.cached_prompt_tokens =
        std::min(*cached, sequence.request.prompt_length);
  }
  running_.splice(running_.end(), waiting_, waiting_.begin());
  return true;
}

void Scheduler::PreemptNewest() {
  running_.back().lease.Release();
  running_.back().decoding = false;
  waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  ++preemptions_;
}

void Scheduler::AddChunk(Sequence& sequence, int token_count) {
  const StepPlan::Chunk chunk = {
      .first_position = sequence.computed,
      .token_count = token_count,
      .samples = sequence.computed + token_count == sequence.length(),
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
  EngineOutput output = {
      .id = sequence.id,
      .position = sequence.length(),
      .cached_tokens = sequence.cached_prompt_tokens.value_or(0)};
  if (token < 0) {
    output.status = absl::InternalError(
        "the model computed NaN or infinite logits; its weights may be "
        "damaged");
    return output;
  }
  output.token = token;
  sequence.request.tokens.push_back(token);
  sequence.decoding = true;
  if (std::ranges::binary_search(sequence.request.stop_tokens, token)) {
    output.finish_reason = FinishReason::kStop;
  } else if (sequence.length() == sequence.request.max_length) {
    output.finish_reason = FinishReason::kLength;
  }
  return output;
}

}  // namespace lockstep
