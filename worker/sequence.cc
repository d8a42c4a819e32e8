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
  return penalized ? length() - request.prompt_length : 0;
}

void Sequence::AddChunk(int token_count, StepPlan& plan) {
  // A forced token overrides the draw, so this step need not wait for that.
  if (placeholders > 0 && request.thinking.must_close()) {
    request.tokens[known()] = request.thinking.close();
  }
  StepPlan::Chunk& chunk = plan.chunks.emplace_back();
  chunk.first_position = computed;
  chunk.token_count = token_count;
  chunk.source_slot = state.source();
  chunk.target_slot = state.target();
  if (const auto images = ImagesFrom(request.images, computed);
      !images.empty() && images.front().begin < chunk.end_position()) {
    const KeyedImage& image = images.front();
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
  std::ranges::copy(lease.pages().first(chunk.page_count()),
                    std::back_inserter(plan.pages));
}

void Sequence::AddDraw(StepPlan::Chunk& chunk, StepPlan& plan) {
  chunk.samples = true;
  chunk.returns_logits = request.want_logits;
  chunk.sampling = request.sampling;
  chunk.history_count = history_count();
  plan.history.insert(plan.history.end(),
                      request.tokens.end() - chunk.history_count,
                      request.tokens.end());

  const std::vector<TokenBias>& biases =
      length() < request.min_length ? request.early_biases : request.biases;
  chunk.seat = seat;
  chunk.bias_count = static_cast<int32_t>(biases.size());
  chunk.sends_biases = std::exchange(seated_biases, &biases) != &biases;
  if (chunk.sends_biases) {
    plan.biases.insert(plan.biases.end(), biases.begin(), biases.end());
  }

  chunk.top_logprobs = request.logprobs.value_or(StepPlan::kNone);
  if (request.logprobs && request.thinking.may_close_soon()) {
    chunk.also_scored = request.thinking.close();
  }
}

std::optional<EngineOutput> Sequence::Take(const StepPlan::Chunk& chunk,
                                           const ChunkResult& result) {
  TakePromptReports(chunk, result);
  if (!chunk.samples) return std::nullopt;
  EngineOutput output = {
      .id = id, .position = known(), .cached_tokens = cached_prompt_tokens};
  if (result.token < 0) {
    output.status = absl::InternalError(
        "the model computed NaN or infinite logits; its weights may be "
        "damaged");
    return output;
  }
  output.forced = request.thinking.must_close();
  output.token = output.forced ? request.thinking.close() : result.token;
  if (result.logits != nullptr) output.logits = std::move(*result.logits);
  if (request.logprobs) {
    TokenScores& scores = result.scores[chunk.prompt_score_count()];
    if (output.forced) {
      CHECK(chunk.also_scored == output.token);
      scores.logprob = result.scores.back().logprob;
    }
    output.scores = std::move(scores);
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
