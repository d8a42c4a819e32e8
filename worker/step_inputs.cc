#include "worker/step_inputs.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/base/write_kv.h"

namespace lockstep {

using ops::kPageTokens;

absl::StatusOr<StepInputs> StepInputs::Create(const Placement& placement,
                                              const EngineInfo& info,
                                              bool has_state) {
  // What the LayOut functions take, beside the page table.
  constexpr int64_t kWordsPerToken = 5;
  constexpr int64_t kWordsPerChunk = 19;
  constexpr int64_t kWordsPerQuery = 3;

  StepInputs inputs;
  inputs.max_pages_ = ops::DivideRoundingUp(info.context_length, kPageTokens);
  inputs.seat_width_ = SeatWidth(info.vocab_size);
  inputs.has_state_ = has_state;
  inputs.image_format_ = info.image_format.value_or(ImageFormat());
  const int64_t words =
      1 + ImageBytes(info.image_format) / int64_t{sizeof(int32_t)} +
      kWordsPerToken * placement.max_tokens +
      (kWordsPerChunk + inputs.max_pages_) * placement.max_logit_rows +
      kWordsPerQuery * MaxScores(placement);
  ASSIGN_OR_RETURN(
      inputs.device_,
      ops::Tensor::Allocate(*placement.device, {ops::DType::kI32, {words}},
                            ops::MemoryUse::kSparse));
  return inputs;
}

int64_t StepInputs::ImageBytes(const std::optional<ImageFormat>& format) {
  return format ? int64_t{sizeof(int32_t)} * format->width * format->height : 0;
}

absl::StatusOr<StepInputs::Tensors> StepInputs::Upload(const StepPlan& plan,
                                                       int64_t padding,
                                                       std::byte* staging,
                                                       ops::Stream& stream) {
  host_ = reinterpret_cast<int32_t*>(staging);
  used_ = 0;
  const int64_t sampled = plan.Total(&StepPlan::Chunk::draw_count) + padding;
  Tensors tensors = LayOutForward(plan, padding);
  tensors.forward.states =
      LayOutStates(plan, tensors.forward.batch.query_starts);
  tensors.forward.logit_rows = LayOutLogitRows(plan, sampled);
  tensors.sampling = LayOutSampling(plan, sampled);
  tensors.adjustments = LayOutAdjustments(plan, sampled);
  tensors.scores = LayOutScores(plan, sampled);
  tensors.forward.inspection = LayOutInspection(plan);
  LayOutImage(plan, tensors.forward);
  RETURN_IF_ERROR(stream.CopyToDevice(std::as_bytes(std::span(host_, used_)),
                                      device_.view().Rows({0, used_})));
  return tensors;
}

StepInputs::Section StepInputs::Take(std::initializer_list<int64_t> shape,
                                     ops::DType dtype) {
  const ops::Geometry geometry(dtype, shape, device_.view().device());
  const ops::Range words = {used_, used_ + geometry.elements()};
  used_ = words.end;
  const ops::View device(device_.view().Rows(words).bytes(), geometry);
  return {std::span(host_ + words.begin, words.size()), device};
}

StepInputs::Tensors StepInputs::LayOutForward(const StepPlan& plan,
                                              int64_t padding) {
  const int64_t token_count = std::ssize(plan.tokens) + padding;
  const int64_t chunk_count = std::ssize(plan.chunks) + padding;
  const Section tokens = Take({token_count});
  const Section positions = Take({token_count});
  const Section slots = Take({token_count});
  const Section query_starts = Take({chunk_count + 1});
  const Section lengths = Take({chunk_count});
  const Section page_table = Take({chunk_count, max_pages_});

  std::ranges::copy(plan.tokens, tokens.host.begin());
  std::span<const PageId> pages = plan.pages;
  int32_t row = 0;
  for (int64_t i = 0; i < std::ssize(plan.chunks); ++i) {
    const StepPlan::Chunk& chunk = plan.chunks[i];
    query_starts.host[i] = row;
    lengths.host[i] = chunk.end_position();
    std::ranges::copy(pages.first(chunk.page_count()),
                      page_table.host.begin() + i * max_pages_);
    for (int32_t position = chunk.first_position;
         position < chunk.end_position(); ++position, ++row) {
      positions.host[row] = position;
      slots.host[row] = static_cast<int32_t>(
          pages[position / kPageTokens] * kPageTokens + position % kPageTokens);
    }
    pages = pages.subspan(chunk.page_count());
  }
  std::ranges::fill(query_starts.host.last(padding + 1), row);
  std::ranges::fill(slots.host.last(padding), ops::WriteKv::kNoSlot);
  for (const Section* zeroed : {&tokens, &positions, &lengths}) {
    std::ranges::fill(zeroed->host.last(padding), 0);
  }

  return {.forward = {.tokens = tokens.device,
                      .positions = positions.device,
                      .kv_slots = slots.device,
                      .batch = {query_starts.device, lengths.device,
                                page_table.device}},
          .tokens = tokens.device};
}

ops::ConstView StepInputs::LayOutLogitRows(const StepPlan& plan,
                                           int64_t sampled) {
  const Section rows =
      Take({sampled + plan.Total(&StepPlan::Chunk::prompt_score_count)});
  std::ranges::fill(rows.host, 0);
  auto draw = rows.host.begin();
  auto scored = draw + sampled;
  int32_t first_row = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    std::iota(scored, scored + chunk.prompt_score_count(), first_row);
    scored += chunk.prompt_score_count();
    first_row += chunk.token_count;
    std::iota(draw, draw + chunk.draw_count(), first_row - chunk.draw_count());
    draw += chunk.draw_count();
  }
  return rows.device;
}

ops::SamplingRows StepInputs::LayOutSampling(const StepPlan& plan,
                                             int64_t sampled) {
  const Section temperatures = Take({sampled}, ops::DType::kF32);
  const Section top_k = Take({sampled});
  const Section top_p = Take({sampled}, ops::DType::kF32);
  const Section min_p = Take({sampled}, ops::DType::kF32);
  const Section seeds = Take({sampled, 2});
  const Section positions = Take({sampled});

  // Zeros make the padding greedy.
  std::fill(temperatures.host.data(), host_ + used_, 0);
  size_t row = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    const SamplingParams& sampling = chunk.sampling;
    for (int32_t draw = 0; draw < chunk.draw_count(); ++draw, ++row) {
      temperatures.host[row] = std::bit_cast<int32_t>(sampling.temperature);
      top_k.host[row] = sampling.top_k;
      top_p.host[row] = std::bit_cast<int32_t>(sampling.top_p);
      min_p.host[row] = std::bit_cast<int32_t>(sampling.min_p);
      seeds.host[2 * row] = static_cast<int32_t>(sampling.seed);
      seeds.host[2 * row + 1] = static_cast<int32_t>(sampling.seed >> 32);
      positions.host[row] = chunk.end_position() - chunk.draft_count + draw;
    }
  }
  return {temperatures.device, top_k.device, top_p.device,
          min_p.device,        seeds.device, positions.device};
}

StepInputs::Adjustments StepInputs::LayOutAdjustments(const StepPlan& plan,
                                                      int64_t sampled) {
  if (!plan.adjusts_logits()) return {};
  const Section bias_spans = Take({sampled, 2});
  const Section history_spans = Take({sampled, 2});
  const Section penalties = Take({sampled, 3}, ops::DType::kF32);

  // Zeros give the padding empty spans.
  std::fill(bias_spans.host.data(), host_ + used_, 0);
  auto bias_bound = bias_spans.host.begin();
  auto history_bound = history_spans.host.begin();
  auto penalty = penalties.host.begin();
  int32_t history_begin = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    const ops::Range entries = chunk.BiasEntries(seat_width_);
    for (int32_t later = chunk.draw_count() - 1; later >= 0; --later) {
      *bias_bound++ = static_cast<int32_t>(entries.begin);
      *bias_bound++ = static_cast<int32_t>(entries.end);
      // A draw is not penalized for the guesses that follow it.
      *history_bound++ = history_begin;
      *history_bound++ =
          history_begin + std::max(chunk.history_count - later, 0);
      *penalty++ = std::bit_cast<int32_t>(chunk.sampling.repeat_penalty);
      *penalty++ = std::bit_cast<int32_t>(chunk.sampling.presence_penalty);
      *penalty++ = std::bit_cast<int32_t>(chunk.sampling.frequency_penalty);
    }
    history_begin += chunk.history_count;
  }
  return {bias_spans.device, history_spans.device, penalties.device};
}

StepInputs::Scores StepInputs::LayOutScores(const StepPlan& plan,
                                            int64_t sampled) {
  const int64_t count = plan.Total(&StepPlan::Chunk::score_count);
  if (count == 0) return {};
  const Section rows = Take({count});
  const Section tokens = Take({count});
  const Section top_counts = Take({count});

  size_t next = 0;
  const auto add = [&](int32_t row, TokenId token, int32_t top_count) {
    rows.host[next] = row;
    tokens.host[next] = token;
    top_counts.host[next++] = top_count;
  };
  int32_t draw = 0;
  auto prompt_row = static_cast<int32_t>(sampled);
  auto own_tokens = plan.tokens.begin();
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    for (int32_t i = 1; i <= chunk.prompt_score_count(); ++i) {
      add(prompt_row++,
          i < chunk.token_count ? own_tokens[i] : chunk.next_token,
          chunk.prompt_top_logprobs);
    }
    own_tokens += chunk.token_count;
    for (int32_t i = 0; i < chunk.draw_count(); ++i, ++draw) {
      if (chunk.top_logprobs != StepPlan::kNone) {
        add(draw, StepPlan::Placeholder(draw), chunk.top_logprobs);
      }
      if (chunk.also_scored != StepPlan::kNone) add(draw, chunk.also_scored, 0);
    }
  }
  return {rows.device, tokens.device, top_counts.device, top_counts.host};
}

Inspection StepInputs::LayOutInspection(const StepPlan& plan) {
  const int64_t count = plan.Total(&StepPlan::Chunk::inspected_count);
  if (count == 0) return {};
  const Section rows = Take({count});
  Inspection inspection = {.rows = rows.device};
  auto next = rows.host.begin();
  int32_t first_row = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    std::iota(next, next + chunk.inspected_count(), first_row);
    next += chunk.inspected_count();
    first_row += chunk.token_count;
    if (chunk.attention == AttentionParts::kKeysAndQueries) {
      inspection.with_queries = true;
    }
  }
  return inspection;
}

ops::StateBatch StepInputs::LayOutStates(const StepPlan& plan,
                                         const ops::ConstView& starts) {
  if (!has_state_) return {};
  const Section sources = Take({starts.size(0) - 1});
  const Section targets = Take({starts.size(0) - 1});
  std::ranges::fill(sources.host, ops::StateBatch::kZeroState);
  std::ranges::fill(targets.host, 0);
  for (size_t i = 0; i < plan.chunks.size(); ++i) {
    sources.host[i] = plan.chunks[i].source_slot;
    targets.host[i] = plan.chunks[i].target_slot;
  }
  return {starts, sources.device, targets.device};
}

void StepInputs::LayOutImage(const StepPlan& plan, ForwardInput& forward) {
  if (plan.Total(&StepPlan::Chunk::has_image) == 0) return;
  const Section ends = Take({forward.token_count()});
  int64_t first_row = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    const auto own = ends.host.subspan(first_row, chunk.token_count);
    std::iota(own.begin(), own.end(), chunk.first_position + 1);
    if (chunk.has_image()) {
      const ops::Range rows =
          ops::Range{chunk.image_begin, chunk.image_end}.Shifted(
              first_row - chunk.first_position);
      std::ranges::fill(ends.host.subspan(rows.begin, rows.size()),
                        chunk.image_end);
      forward.image.rows = rows;
    }
    first_row += chunk.token_count;
  }
  forward.batch.visible_ends = ends.device;
  if (plan.pixels.empty()) return;

  const Section pixels = Take({image_format_.height, image_format_.width});
  CHECK(plan.pixels.size() == 3 * pixels.host.size());
  const uint8_t* rgb = plan.pixels.data();
  for (int32_t& word : pixels.host) {
    word = rgb[0] | rgb[1] << 8 | rgb[2] << 16;
    rgb += 3;
  }
  forward.image.pixels = pixels.device;
}

}  // namespace lockstep
