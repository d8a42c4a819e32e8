#include "worker/logit_adjuster.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/status_macros.h"
#include "ops/base/adjust_logits.h"
#include "ops/base/feed_tokens.h"

namespace lockstep {
namespace {

// Rows of logits start on cache lines.
int64_t AdjustedStride(int vocab_size) { return ops::RoundUp(vocab_size, 16); }

}  // namespace

int64_t LogitAdjuster::FixedBytes(const Placement& placement, int vocab_size) {
  return placement.max_logit_rows * SizeOf(ops::DType::kF32) *
         (2 * SeatWidth(vocab_size) + AdjustedStride(vocab_size));
}

absl::StatusOr<LogitAdjuster> LogitAdjuster::Create(const Placement& placement,
                                                    int vocab_size,
                                                    int64_t pages) {
  const auto allocate = [&](const ops::Geometry& geometry) {
    return ops::Tensor::Allocate(*placement.device, geometry,
                                 ops::MemoryUse::kSparse);
  };
  LogitAdjuster adjuster;
  adjuster.device_ = placement.device;
  adjuster.seat_width_ = SeatWidth(vocab_size);
  const int64_t rows = placement.max_logit_rows;
  const int64_t entries = rows * adjuster.seat_width_;
  ASSIGN_OR_RETURN(adjuster.bias_tokens_,
                   allocate({ops::DType::kI32, {entries}}));
  ASSIGN_OR_RETURN(adjuster.biases_, allocate({ops::DType::kF32, {entries}}));
  ASSIGN_OR_RETURN(adjuster.history_,
                   allocate({ops::DType::kI32, {pages * ops::kPageTokens}}));
  ASSIGN_OR_RETURN(
      adjuster.adjusted_,
      allocate({ops::DType::kF32, {rows, AdjustedStride(vocab_size)}}));
  return adjuster;
}

absl::Status LogitAdjuster::Upload(const ops::Handle& handle,
                                   const StepPlan& plan,
                                   const ops::ConstView& sampled,
                                   HostBuffer<int32_t>& staging) {
  // Padded, since each new length makes a new instance of the operator.
  const int64_t padded =
      std::min(history_.view().size(0),
               static_cast<int64_t>(std::bit_ceil(plan.history.size() | 1023)));
  RETURN_IF_ERROR(
      staging.Resize(*device_, padded + 2 * std::ssize(plan.biases)));
  RETURN_IF_ERROR(
      UploadBiases(*handle.stream, plan, staging.values().subspan(padded)));
  if (plan.history.empty()) return absl::OkStatus();

  const std::span<int32_t> words = staging.values().first(padded);
  std::fill(std::ranges::copy(plan.history, words.begin()).out, words.end(), 0);
  const ops::View history = history_.view().Rows({0, padded});
  RETURN_IF_ERROR(handle.stream->CopyToDevice(std::as_bytes(words), history));
  if (!device_->asynchronous()) return absl::OkStatus();
  return ops::FeedTokens::Call(handle, {}, sampled, history);
}

absl::Status LogitAdjuster::UploadBiases(ops::Stream& stream,
                                         const StepPlan& plan,
                                         std::span<int32_t> staging) {
  auto next = plan.biases.begin();
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    const int64_t count = chunk.sends_biases ? chunk.bias_count : 0;
    if (count == 0) continue;
    const std::span<int32_t> tokens = staging.first(count);
    const std::span<int32_t> biases = staging.subspan(count, count);
    staging = staging.subspan(2 * count);
    for (int64_t i = 0; i < count; ++i, ++next) {
      tokens[i] = next->token;
      biases[i] = std::bit_cast<int32_t>(next->bias);
    }
    const ops::Range entries = chunk.BiasEntries(seat_width_);
    RETURN_IF_ERROR(stream.CopyToDevice(std::as_bytes(tokens),
                                        bias_tokens_.view().Rows(entries)));
    RETURN_IF_ERROR(stream.CopyToDevice(std::as_bytes(biases),
                                        biases_.view().Rows(entries)));
  }
  return absl::OkStatus();
}

absl::StatusOr<ops::ConstView> LogitAdjuster::Adjust(
    const ops::Handle& handle, const ops::ConstView& logits,
    const StepInputs::Adjustments& rows) {
  const ops::View adjusted =
      adjusted_.view().Rows({0, logits.size(0)}).Columns({0, logits.size(1)});
  RETURN_IF_ERROR(ops::AdjustLogits::Call(
      handle, {}, logits,
      {rows.bias_spans, bias_tokens_.view(), biases_.view()},
      {rows.history_spans, history_.view(), rows.penalties}, adjusted));
  return adjusted;
}

}  // namespace lockstep
