#include "worker/sequence.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/logging.h"

namespace lockstep {
namespace {

using Heads = std::vector<std::vector<float>>;

// Copies each head of `piece` into that of `whole`, which has `size` values.
void PlaceHeads(const Heads& piece, int64_t offset, int64_t size,
                Heads& whole) {
  whole.resize(piece.size());
  for (size_t head = 0; head < piece.size(); ++head) {
    whole[head].resize(size);
    std::ranges::copy(piece[head], whole[head].begin() + offset);
  }
}

}  // namespace

Sequence::Sequence(RequestId id, ValidRequest request, PagePool& pool,
                   StatePool& states)
    : id(id),
      request(std::move(request)),
      lease(pool, this->request.images),
      state(states) {}

int Sequence::history_count() const {
  const SamplingParams& sampling = request.sampling;
  const bool penalized = sampling.repeat_penalty != 1 ||
                         sampling.presence_penalty != 0 ||
                         sampling.frequency_penalty != 0;
  if (!penalized) return 0;
  return length() - request.prompt_length + static_cast<int>(draft.size());
}

int Sequence::room_to_draft() const {
  // The draws of a chunk share one list of biases.
  const int end =
      length() < request.min_length ? request.min_length : request.max_length;
  return end - 1 - length();
}

void Sequence::Draft(int count) {
  if (!lease.GrowTo(length() + count)) {
    count = static_cast<int>(std::ssize(lease.pages()) * ops::kPageTokens) -
            length();
  }
  for (int i = 0; i < count; ++i) {
    draft.push_back(drafter.Guess(tokens(), placeholders + i));
  }
}

void Sequence::AddChunk(int token_count, StepPlan& plan) {
  // A forced token overrides the draw, so this step need not wait for that.
  if (placeholders > 0 && request.thinking.must_close()) {
    request.tokens[known()] = request.thinking.close();
  }
  StepPlan::Chunk& chunk = plan.chunks.emplace_back();
  chunk.first_position = computed;
  chunk.draft_count = static_cast<int32_t>(draft.size());
  chunk.token_count = token_count + chunk.draft_count;
  chunk.source_slot = state.source();
  chunk.target_slot = state.target();
  if (const auto images = ImagesFrom(request.images, computed);
      !images.empty() && images.front().begin < chunk.end_position()) {
    const PlacedImage& image = images.front();
    CHECK(plan.Total(&StepPlan::Chunk::has_image) == 0 &&
          image.end <= chunk.end_position());
    chunk.image_begin = std::max(image.begin, computed);
    chunk.image_end = image.end;
  }
  if (token_count == remaining()) {
    AddDraw(chunk, plan);
  } else {
    chunk.next_token = request.tokens[chunk.end_position()];
  }
  if (!answered) {
    chunk.prompt_top_logprobs =
        request.prompt_logprobs.value_or(StepPlan::kNone);
    chunk.attention = request.attention;
  }
  std::ranges::copy(tokens().subspan(computed, token_count),
                    std::back_inserter(plan.tokens));
  std::ranges::copy(draft, std::back_inserter(plan.tokens));
  std::ranges::copy(lease.pages().first(chunk.page_count()),
                    std::back_inserter(plan.pages));
}

void Sequence::AddDraw(StepPlan::Chunk& chunk, StepPlan& plan) {
  chunk.samples = true;
  chunk.returns_logits = request.want_logits;
  chunk.sampling = request.sampling;
  chunk.history_count = history_count();
  if (chunk.history_count > 0) {
    std::ranges::copy(tokens().subspan(request.prompt_length),
                      std::back_inserter(plan.history));
    std::ranges::copy(draft, std::back_inserter(plan.history));
  }

  const std::vector<TokenBias>& biases =
      length() < request.min_length ? request.early_biases : request.biases;
  chunk.seat = seat;
  chunk.bias_count = static_cast<int32_t>(biases.size());
  chunk.sends_biases = std::exchange(seated_biases, &biases) != &biases;
  if (chunk.sends_biases) {
    plan.biases.insert(plan.biases.end(), biases.begin(), biases.end());
  }

  chunk.top_logprobs = request.logprobs.value_or(StepPlan::kNone);
  // A token that is still being drawn counts too.
  if (request.logprobs &&
      request.thinking.may_close_within(1 + chunk.draft_count)) {
    chunk.also_scored = request.thinking.close();
  }
}

void Sequence::Take(const StepPlan::Chunk& chunk, const ChunkResult& result,
                    std::vector<EngineOutput>& outputs) {
  TakePromptReports(chunk, result);
  if (!chunk.samples) return;
  outputs.push_back(TakeDraw(chunk, result, 0));
  // A draw counts only if it followed the very tokens that came out.
  for (int i = 0; i < chunk.draft_count && !outputs.back().ends_request() &&
                  outputs.back().token == draft[i];
       ++i) {
    ++computed;
    request.tokens.push_back(StepPlan::Placeholder(0));
    ++placeholders;
    outputs.push_back(TakeDraw(chunk, result, i + 1));
  }
}

EngineOutput Sequence::TakeDraw(const StepPlan::Chunk& chunk,
                                const ChunkResult& result, int draw) {
  const TokenId drawn = result.tokens[draw];
  EngineOutput output = {
      .id = id, .position = known(), .cached_tokens = cached_prompt_tokens};
  if (drawn < 0) {
    output.status = absl::InternalError(
        "the model computed NaN or infinite logits; its weights may be "
        "damaged");
    return output;
  }
  output.forced = request.thinking.must_close();
  output.token = output.forced ? request.thinking.close() : drawn;
  if (chunk.returns_logits) output.logits = std::move(result.logits[draw]);
  if (request.logprobs) {
    const std::span<TokenScores> scores = result.scores.subspan(
        chunk.prompt_score_count() + draw * chunk.scores_per_draw());
    if (output.forced) {
      CHECK(chunk.also_scored == output.token);
      scores[0].logprob = scores[1].logprob;
    }
    output.scores = std::move(scores[0]);
  }
  output.prompt_scores = std::exchange(prompt_scores_, {});
  output.attention = std::move(attention_);
  Resolve(output);
  return output;
}

// After a preemption the prompt starts over, and overwrites what it had given.
void Sequence::TakePromptReports(const StepPlan::Chunk& chunk,
                                 const ChunkResult& result) {
  if (chunk.prompt_score_count() > 0) {
    prompt_scores_.resize(request.prompt_length - 1);
    std::ranges::move(result.scores.first(chunk.prompt_score_count()),
                      prompt_scores_.begin() + chunk.first_position);
  }
  if (result.attention == nullptr) return;
  const AttentionSnapshot& piece = *result.attention;
  if (attention_ == nullptr) {
    attention_ = std::make_shared<AttentionSnapshot>(piece);
    attention_->seq_len = request.prompt_length;
  }
  const int64_t offset = int64_t{chunk.first_position} * piece.head_dim;
  const int64_t size = int64_t{request.prompt_length} * piece.head_dim;
  for (size_t i = 0; i < piece.layers.size(); ++i) {
    AttentionLayer& layer = attention_->layers[i];
    PlaceHeads(piece.layers[i].keys, offset, size, layer.keys);
    PlaceHeads(piece.layers[i].queries, offset, size, layer.queries);
  }
}

void Sequence::Resolve(EngineOutput& output) {
  request.tokens[known()] = output.token;
  --placeholders;
  request.thinking.Take(output.token);
  // A stop token that comes too early was forced, since none can be drawn.
  if (output.position >= request.min_length &&
      std::ranges::binary_search(request.stop_tokens, output.token)) {
    output.finish_reason = FinishReason::kStop;
  } else if (known() == request.max_length) {
    output.finish_reason = FinishReason::kLength;
  }
}

}  // namespace lockstep
