#include "worker/scheduler.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "worker/result_reader.h"
#include "worker/snapshot_points.h"

namespace lockstep {
namespace {

int64_t PixelBytes(const ValidRequest& request) {
  int64_t bytes = 0;
  for (const PlacedImage& image : request.images) {
    bytes += std::ssize(image.pixels->rgb());
  }
  return bytes;
}

}  // namespace

Scheduler::Scheduler(const SchedulerLimits& limits)
    : limits_(limits),
      states_(limits.state_slots, limits.max_running),
      pool_(limits.pages, states_),
      free_seats_(limits.max_running),
      drafts_(limits.drafts, limits.double_cost_position) {
  std::iota(free_seats_.rbegin(), free_seats_.rend(), 0);
}

absl::Status Scheduler::Submit(RequestId id, ValidRequest request) {
  CHECK(request.max_length <= limits_.pages * ops::kPageTokens);
  const bool resumes =
      request.moved || std::ssize(request.tokens) > request.prompt_length;
  const int stretch = resumes ? 2 : 1;
  if (std::ssize(index_) >=
      (int64_t{limits_.max_running} + limits_.max_waiting) * stretch) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the queue is full with %d requests (--max-waiting); try "
                 "again later",
                 index_.size());
  }
  const int64_t pixel_bytes = PixelBytes(request);
  if (pixel_bytes > 0 && pixel_bytes_ > 0 &&
      pixel_bytes_ + pixel_bytes > limits_.max_pixel_bytes * stretch) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the queue is full with %d MiB of images; try again later",
                 pixel_bytes_ >> 20);
  }
  pixel_bytes_ += pixel_bytes;
  Queue& queue = request.moved ? replays_ : waiting_;
  queue.emplace_back(id, std::move(request), pool_, states_).memory =
      memory_.StartWatch();
  CHECK(index_.emplace(id, std::prev(queue.end())).second);
  return absl::OkStatus();
}

void Scheduler::Cancel(RequestId id) {
  const auto node = index_.extract(id);
  if (node.empty()) return;
  const auto sequence = node.mapped();
  Queue& queue = QueueOf(*sequence);
  if (&queue == &running_) free_seats_.push_back(sequence->seat);
  pixel_bytes_ -= PixelBytes(sequence->request);
  queue.erase(sequence);
}

Scheduler::Queue& Scheduler::QueueOf(const Sequence& sequence) {
  if (!sequence.lease.pages().empty()) return running_;
  return sequence.replays ? replays_ : waiting_;
}

EngineLoad Scheduler::load() const {
  return {.running = static_cast<int>(running_.size()),
          .waiting = static_cast<int>(replays_.size() + waiting_.size()),
          .max_running = limits_.max_running,
          .max_waiting = limits_.max_waiting,
          .held_pages = pool_.leased(),
          .pages = limits_.pages,
          .page_tokens = ops::kPageTokens};
}

const StepPlan& Scheduler::Plan() {
  CHECK(uncommitted() < std::ssize(steps_));
  plan_.Clear();
  if (AwaitsDrafts()) return plan_;
  chunk_owners_.clear();
  FindDecoding();
  AdmitWhileThereIsRoom();
  PlanDecodes();
  PlanPrefills();
  if (!plan_.empty()) AdvancePastPlan();
  return plan_;
}

// Where a sequence goes on depends on how many of its guesses were right.
bool Scheduler::AwaitsDrafts() const {
  return uncommitted() > 0 &&
         std::ranges::any_of(steps_[committed_ % steps_.size()].chunks,
                             &StepPlan::Chunk::draft_count);
}

void Scheduler::FindDecoding() {
  decoding_.clear();
  for (auto sequence = running_.begin(); sequence != running_.end();
       ++sequence) {
    sequence->draft.clear();
    if (!sequence->decoding) continue;
    // Its last token is being drawn.
    if (sequence->length() == sequence->request.max_length) continue;
    while (!sequence->lease.GrowTo(sequence->length())) {
      const bool is_newest = std::next(sequence) == running_.end();
      PreemptNewest();
      if (is_newest) return;
    }
    decoding_.push_back(&*sequence);
  }
}

void Scheduler::PlanDecodes() {
  // A prompt makes better use of spare rows, and no step undoes a state.
  if (!states_.enabled() &&
      std::ranges::all_of(running_, &Sequence::decoding)) {
    const int rows = limits_.max_running + std::min(limits_.extra_logit_rows,
                                                    limits_.max_prefill_tokens);
    drafts_.Draft(decoding_, rows - static_cast<int>(decoding_.size()));
  }
  for (Sequence* sequence : decoding_) AddChunk(*sequence, 1);
}

void Scheduler::PlanPrefills() {
  prefilling_.clear();
  for (Sequence& sequence : running_) {
    if (sequence.decoding) continue;
    sequence.next_stop = NextStop(sequence, SkipCachedTokens(sequence));
    sequence.granted = 0;
    prefilling_.push_back(&sequence);
  }
  if (prefilling_.empty()) return;

  PrefillBudget budget = BudgetOfStep();
  Sequence& oldest = *prefilling_.front();
  budget.GrantFirst(oldest, (budget.tokens + 1) / 2);
  // Prompts of a like length wait instead, since they may share its pages.
  for (Sequence* sequence : prefilling_) {
    if (sequence->remaining() <= oldest.remaining() / 2) {
      budget.Grant(*sequence, budget.tokens);
    }
  }
  for (Sequence* sequence : prefilling_) {
    budget.Grant(*sequence, budget.tokens);
    AddChunk(*sequence, sequence->granted);
  }
}

PrefillBudget Scheduler::BudgetOfStep() const {
  // Each sequence that is not scored may need one row, for its draw.
  const auto draws = static_cast<int>(
      std::ssize(running_) -
      std::ranges::count_if(prefilling_, &Sequence::scores_prompt));
  return {.tokens = PrefillTokens(),
          .logit_rows = limits_.max_running + limits_.extra_logit_rows - draws,
          .inspected_tokens = limits_.max_inspected_tokens};
}

int Scheduler::PrefillTokens() const {
  if (plan_.empty()) return limits_.max_prefill_tokens;
  // Deep in a prompt, fewer tokens make the same stall.
  const int cost =
      1 + prefilling_.front()->computed / limits_.double_cost_position;
  return std::clamp(limits_.max_interleaved_tokens / cost, 1,
                    limits_.max_prefill_tokens);
}

bool Scheduler::CanResume(const Sequence& sequence, PrefixId prefix) const {
  return sequence.reads_prefix_cache() &&
         (!states_.enabled() || sequence.state.CanResumeFrom(prefix));
}

int Scheduler::SkipCachedTokens(Sequence& sequence) {
  const PagePool::Match match = sequence.lease.Reuse(
      sequence.tokens(),
      [&](PrefixId prefix) { return CanResume(sequence, prefix); });
  SkipTo(sequence, match.reused);
  return match.cached;
}

void Scheduler::SkipTo(Sequence& sequence, int position) {
  if (position <= sequence.computed) return;
  if (states_.enabled()) sequence.state.ResumeFrom(sequence.lease.prefix());
  if (!sequence.answered) {
    const int prompt = sequence.request.prompt_length;
    sequence.cached_prompt_tokens +=
        std::min(position, prompt) - std::min(sequence.computed, prompt);
  }
  sequence.computed = position;
}

int Scheduler::NextStop(const Sequence& sequence, int cached) const {
  if (!states_.enabled() || !sequence.request.use_prefix_cache) {
    return sequence.length();
  }
  return NextSnapshotPoint(sequence.computed, sequence.length(), cached,
                           limits_.max_prefill_tokens);
}

void Scheduler::AdmitWhileThereIsRoom() {
  if (AdmitFrom(replays_)) AdmitFrom(waiting_);
}

bool Scheduler::AdmitFrom(Queue& queue) {
  while (!queue.empty() && std::ssize(running_) < limits_.max_running) {
    Sequence& next = queue.front();
    if (next.placeholders > 0) break;  // It has just been preempted.
    const auto resumable = [&](PrefixId prefix) {
      return CanResume(next, prefix);
    };
    if (!next.lease.Start(next.tokens(), resumable)) break;
    // First, or its own slot could be the snapshot that it wants.
    SkipTo(next, next.lease.published_tokens());
    next.state.Start();
    next.seat = free_seats_.back();
    next.seated_biases = nullptr;
    free_seats_.pop_back();
    running_.splice(running_.end(), queue, queue.begin());
  }
  return queue.empty();
}

void Scheduler::PreemptNewest() {
  Sequence& sequence = running_.back();
  sequence.state.Release();
  sequence.lease.Release();
  free_seats_.push_back(sequence.seat);
  sequence.computed = 0;
  sequence.draft.clear();
  sequence.decoding = false;
  if (!sequence.answered) sequence.cached_prompt_tokens = 0;
  sequence.replays = true;
  replays_.splice(replays_.begin(), running_, std::prev(running_.end()));
  ++totals_.preemptions;
}

void Scheduler::AddChunk(Sequence& sequence, int token_count) {
  // Ranks have room for as much history as the pool has tokens. Only answers
  // that share pages can exceed that, and then the later draws wait.
  const int64_t room =
      limits_.pages * ops::kPageTokens - std::ssize(plan_.history);
  if (token_count == sequence.remaining() && sequence.history_count() > room) {
    --token_count;
  }
  if (token_count == 0) return;
  sequence.AddChunk(token_count, plan_);
  if (plan_.chunks.back().has_image()) AddPixels(sequence);
  chunk_owners_.push_back(&sequence);
}

// A repeated prompt tends to resume inside its last image, as few tokens
// follow.
void Scheduler::AddPixels(const Sequence& sequence) {
  const ImagePixels& pixels =
      *ImagesFrom(sequence.request.images, sequence.computed).front().pixels;
  std::optional<ImageDigest> digest;
  if (sequence.request.use_prefix_cache) digest = pixels.digest();
  if (!digest || digest != encoded_image_) plan_.pixels = pixels.rgb();
  encoded_image_ = digest;
}

// Publishing can free a page that this step writes, so it comes after all of
// the step's pages have been handed out. The same goes for a slot that it
// reads.
void Scheduler::AdvancePastPlan() {
  PlannedStep& step = steps_[planned_++ % steps_.size()];
  step.memory_bytes = limits_.fixed_bytes +
                      pool_.leased() * limits_.bytes_per_page +
                      states_.held() * limits_.bytes_per_slot;
  memory_.Record(step.memory_bytes);
  step.chunks = plan_.chunks;
  step.owners.clear();
  int draws = 0;
  for (Sequence* sequence : chunk_owners_) sequence->state.Advance();
  for (size_t i = 0; i < chunk_owners_.size(); ++i) {
    Sequence& sequence = *chunk_owners_[i];
    const StepPlan::Chunk& chunk = plan_.chunks[i];
    step.owners.push_back(sequence.id);
    CountChunk(sequence, chunk);
    sequence.computed = chunk.end_position() - chunk.draft_count;
    Publish(sequence);
    if (!chunk.samples) continue;
    sequence.request.tokens.push_back(StepPlan::Placeholder(draws));
    draws += chunk.draw_count();
    ++sequence.placeholders;
    sequence.decoding = true;
    sequence.answered = true;
  }
}

void Scheduler::CountChunk(const Sequence& sequence,
                           const StepPlan::Chunk& chunk) {
  (sequence.decoding ? totals_.decode_tokens : totals_.prefill_tokens) +=
      chunk.token_count - chunk.draft_count;
  totals_.drafted_tokens += chunk.draft_count;
  if (chunk.samples && !sequence.answered && sequence.reads_prefix_cache()) {
    totals_.queried_tokens += sequence.request.prompt_length;
    totals_.hit_tokens += sequence.cached_prompt_tokens;
  }
}

// While its last token is a placeholder this does too little, but that token's
// Commit() comes before the sequence's next chunk is planned.
void Scheduler::Publish(Sequence& sequence) {
  if (!sequence.request.use_prefix_cache) return;
  sequence.lease.Publish(
      sequence.tokens().first(std::min(sequence.computed, sequence.known())));
  if (states_.enabled() && sequence.computed > 0 &&
      sequence.computed == sequence.lease.published_tokens() &&
      sequence.computed >= sequence.next_stop) {
    sequence.state.Snapshot(sequence.lease.prefix(),
                            /*passing=*/sequence.decoding);
  }
}

std::vector<EngineOutput> Scheduler::Commit(StepResult& result) {
  CHECK(uncommitted() > 0);
  const PlannedStep& step = steps_[committed_++ % steps_.size()];
  ResultReader reader(result);
  std::vector<EngineOutput> outputs;
  outputs.reserve(result.tokens.size());
  for (size_t i = 0; i < step.chunks.size(); ++i) {
    const ChunkResult part = reader.Next(step.chunks[i]);
    const auto found = index_.find(step.owners[i]);
    if (found == index_.end()) continue;
    Sequence& sequence = *found->second;
    const size_t first = outputs.size();
    sequence.Take(step.chunks[i], part, outputs);
    if (outputs.size() == first) continue;
    Conclude(sequence, std::span(outputs).subspan(first), result.times,
             step.memory_bytes);
  }
  return outputs;
}

void Scheduler::Conclude(Sequence& sequence, std::span<EngineOutput> outputs,
                         const StepTimes& times, int64_t memory_bytes) {
  const int64_t count = std::ssize(outputs);
  totals_.accepted_tokens += count - 1;
  totals_.decode_tokens += count - 1;
  for (EngineOutput& output : outputs) {
    output.memory = {.peak_bytes = memory_.Peak(sequence.memory),
                     .active_bytes = memory_bytes};
    if (sequence.request.want_step_times) {
      output.step_times = {times.schedule / count, times.compute / count};
    }
  }
  Publish(sequence);
  if (outputs.back().ends_request()) Cancel(sequence.id);
}

}  // namespace lockstep
