#include "worker/step_runner.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/base/feed_tokens.h"
#include "ops/base/sample.h"

namespace lockstep {
namespace {

bool OnlyDecodes(const StepPlan& plan) {
  return std::ranges::all_of(plan.chunks, [](const StepPlan::Chunk& chunk) {
    return chunk.token_count == 1 && chunk.samples;
  });
}

// 14 graphs cover 256 rows.
int64_t GraphRows(int64_t rows) {
  if (rows <= 8) return static_cast<int64_t>(std::bit_ceil<uint64_t>(rows));
  return ops::RoundUp(rows, rows <= 64 ? 8 : 64);
}

}  // namespace

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Create(
    std::unique_ptr<Model> model, const Placement& placement,
    int context_length, int threads) {
  ops::Device& device = *placement.device;
  std::unique_ptr<StepRunner> runner(
      new StepRunner(std::move(model), placement));
  ASSIGN_OR_RETURN(runner->stream_, device.NewStream(threads));
  // Memory that runs short should do so now, and not under a large batch.
  RETURN_IF_ERROR(
      runner->workspace_.Reserve(runner->model_->ScratchBytes()).status());
  ASSIGN_OR_RETURN(runner->inputs_,
                   StepInputs::Create(placement, context_length));
  const ops::Geometry tokens(ops::DType::kI32, {placement.max_logit_rows});
  ASSIGN_OR_RETURN(
      runner->sampled_,
      ops::Tensor::Allocate(device, tokens, ops::MemoryUse::kSparse));
  for (Slot& slot : runner->slots_) {
    ASSIGN_OR_RETURN(slot.inputs,
                     device.AllocateHost(runner->inputs_.staging_bytes()));
    ASSIGN_OR_RETURN(slot.tokens, device.AllocateHost(tokens.bytes()));
    ASSIGN_OR_RETURN(slot.done, runner->stream_->NewEvent());
  }
  return runner;
}

StepRunner::StepRunner(std::unique_ptr<Model> model, const Placement& placement)
    : device_(*placement.device),
      max_rows_(placement.max_logit_rows),
      model_(std::move(model)),
      workspace_(device_) {}

StepRunner::~StepRunner() {
  // A step that failed may have left work that uses the members' memory.
  if (stream_ != nullptr) stream_->Synchronize().IgnoreError();
}

absl::Status StepRunner::Start(const StepPlan& plan,
                               ops::Communicator& communicator) {
  CHECK(!plan.empty() && unfinished() <= lookahead());
  Slot& slot = slots_[started_ % slots_.size()];
  const bool as_graph = device_.asynchronous() && OnlyDecodes(plan);
  const int64_t rows = std::ssize(plan.chunks);
  const int64_t padding =
      as_graph ? std::min(GraphRows(rows), max_rows_) - rows : 0;
  ASSIGN_OR_RETURN(StepInputs::Tensors tensors,
                   inputs_.Upload(plan, padding, slot.inputs.get(), *stream_));
  tensors.forward.handle = {stream_.get(), &workspace_};
  tensors.forward.communicator = &communicator;
  ASSIGN_OR_RETURN(const ops::ConstView logits,
                   as_graph ? IssueAsGraph(tensors) : Issue(tensors));
  if (communicator.rank() == 0) {
    RETURN_IF_ERROR(FetchResult(plan, logits, slot));
  }
  RETURN_IF_ERROR(slot.done->Record());
  ++started_;
  return absl::OkStatus();
}

absl::StatusOr<ops::ConstView> StepRunner::Issue(
    const StepInputs::Tensors& tensors) {
  const ops::Handle& handle = tensors.forward.handle;
  if (lookahead() > 0) {
    RETURN_IF_ERROR(
        ops::FeedTokens::Call(handle, {}, sampled_.view(), tensors.tokens));
  }
  ASSIGN_OR_RETURN(const ops::ConstView logits,
                   model_->Forward(tensors.forward));
  // All ranks have the logits, and draw the same tokens to feed themselves.
  if (lookahead() > 0 || tensors.forward.communicator->rank() == 0) {
    RETURN_IF_ERROR(
        ops::Sample::Call(handle, {}, logits, tensors.sampling,
                          sampled_.view().Rows({0, logits.size(0)})));
  }
  return logits;
}

absl::StatusOr<ops::ConstView> StepRunner::IssueAsGraph(
    const StepInputs::Tensors& tensors) {
  const int64_t rows = tensors.tokens.size(0);
  if (const auto found = graphs_.find(rows); found != graphs_.end()) {
    RETURN_IF_ERROR(found->second.graph->Launch());
    return found->second.logits;
  }
  // The first step of a size runs call by call, and allocates what it needs.
  // Its graph is recorded while it runs.
  ASSIGN_OR_RETURN(const ops::ConstView logits, Issue(tensors));
  ASSIGN_OR_RETURN(std::unique_ptr<ops::Graph> graph,
                   stream_->Capture([&] { return Issue(tensors).status(); }));
  graphs_[rows] = {std::move(graph), logits};
  LogDebug("captured the graph of %d rows", rows);
  return logits;
}

absl::Status StepRunner::FetchResult(const StepPlan& plan,
                                     const ops::ConstView& logits, Slot& slot) {
  slot.rows = 0;
  slot.rows_with_logits.clear();
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    if (chunk.returns_logits) slot.rows_with_logits.push_back(slot.rows);
    if (chunk.samples) ++slot.rows;
  }
  RETURN_IF_ERROR(
      stream_->CopyToHost(sampled_.view().Rows({0, slot.rows}),
                          {slot.tokens.get(), slot.rows * sizeof(TokenId)}));

  vocabulary_ = logits.size(1);
  const int64_t row_bytes = vocabulary_ * SizeOf(logits.dtype());
  const int64_t bytes = std::ssize(slot.rows_with_logits) * row_bytes;
  if (bytes > slot.logits_capacity) {
    // Freeing pinned memory waits for the device, with no deadline.
    outgrown_.push_back(std::move(slot.logits));
    const int64_t capacity = std::max(bytes, 2 * slot.logits_capacity);
    ASSIGN_OR_RETURN(slot.logits, device_.AllocateHost(capacity));
    slot.logits_capacity = capacity;
  }
  std::byte* next = slot.logits.get();
  for (const int64_t row : slot.rows_with_logits) {
    RETURN_IF_ERROR(stream_->CopyToHost(logits.Rows({row, row + 1}),
                                        std::span(next, row_bytes)));
    next += row_bytes;
  }
  return absl::OkStatus();
}

absl::Status StepRunner::Finish(ops::Communicator& communicator,
                                StepResult& result) {
  CHECK(unfinished() > 0);
  const Slot& slot = slots_[finished_++ % slots_.size()];
  RETURN_IF_ERROR(communicator.Await(*slot.done));
  const auto* const tokens =
      reinterpret_cast<const TokenId*>(slot.tokens.get());
  result.tokens.assign(tokens, tokens + slot.rows);
  result.logits.clear();
  const auto* next = reinterpret_cast<const float*>(slot.logits.get());
  for (const int64_t row : slot.rows_with_logits) {
    result.logits.resize(row);
    result.logits.emplace_back(next, next + vocabulary_);
    next += vocabulary_;
  }
  return absl::OkStatus();
}

}  // namespace lockstep
