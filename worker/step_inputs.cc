#include "worker/step_inputs.h"

#include <algorithm>
#include <bit>

#include "core/status_macros.h"
#include "ops/base/write_kv.h"

namespace lockstep {

using ops::kPageTokens;

absl::StatusOr<StepInputs> StepInputs::Create(const Placement& placement,
                                              int context_length) {
  // What the two LayOut functions take, beside the page table.
  constexpr int64_t kWordsPerToken = 3;
  constexpr int64_t kWordsPerChunk = 10;

  StepInputs inputs;
  inputs.max_pages_ = ops::DivideRoundingUp(context_length, kPageTokens);
  const int64_t words =
      1 + kWordsPerToken * placement.max_tokens +
      (kWordsPerChunk + inputs.max_pages_) * placement.max_logit_rows;
  ASSIGN_OR_RETURN(
      inputs.device_,
      ops::Tensor::Allocate(*placement.device, {ops::DType::kI32, {words}},
                            ops::MemoryUse::kSparse));
  return inputs;
}

absl::StatusOr<StepInputs::Tensors> StepInputs::Upload(const StepPlan& plan,
                                                       int64_t padding,
                                                       std::byte* staging,
                                                       ops::Stream& stream) {
  host_ = reinterpret_cast<int32_t*>(staging);
  used_ = 0;
  const int64_t sampled =
      std::ranges::count(plan.chunks, true, &StepPlan::Chunk::samples) +
      padding;
  Tensors tensors = LayOutForward(plan, padding, sampled);
  tensors.sampling = LayOutSampling(plan, sampled);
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
                                              int64_t padding,
                                              int64_t sampled) {
  const int64_t token_count = std::ssize(plan.tokens) + padding;
  const int64_t chunk_count = std::ssize(plan.chunks) + padding;
  const Section tokens = Take({token_count});
  const Section positions = Take({token_count});
  const Section slots = Take({token_count});
  const Section query_starts = Take({chunk_count + 1});
  const Section lengths = Take({chunk_count});
  const Section page_table = Take({chunk_count, max_pages_});
  const Section logit_rows = Take({sampled});

  std::ranges::copy(plan.tokens, tokens.host.begin());
  std::span<const PageId> pages = plan.pages;
  auto logit_row = logit_rows.host.begin();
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
    if (chunk.samples) *logit_row++ = row - 1;
    pages = pages.subspan(chunk.page_count());
  }
  std::ranges::fill(query_starts.host.last(padding + 1), row);
  std::ranges::fill(slots.host.last(padding), ops::WriteKv::kNoSlot);
  for (const Section* zeroed : {&tokens, &positions, &lengths, &logit_rows}) {
    std::ranges::fill(zeroed->host.last(padding), 0);
  }

  return {.forward = {.tokens = tokens.device,
                      .positions = positions.device,
                      .kv_slots = slots.device,
                      .batch = {query_starts.device, lengths.device,
                                page_table.device},
                      .logit_rows = logit_rows.device},
          .tokens = tokens.device};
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
    if (!chunk.samples) continue;
    temperatures.host[row] = std::bit_cast<int32_t>(chunk.sampling.temperature);
    top_k.host[row] = chunk.sampling.top_k;
    top_p.host[row] = std::bit_cast<int32_t>(chunk.sampling.top_p);
    min_p.host[row] = std::bit_cast<int32_t>(chunk.sampling.min_p);
    seeds.host[2 * row] = static_cast<int32_t>(chunk.sampling.seed);
    seeds.host[2 * row + 1] = static_cast<int32_t>(chunk.sampling.seed >> 32);
    positions.host[row] = chunk.end_position();
    ++row;
  }
  return {temperatures.device, top_k.device, top_p.device,
          min_p.device,        seeds.device, positions.device};
}

}  // namespace lockstep
