#include "worker/step_runner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/base/feed_tokens.h"
#include "ops/base/sample.h"

namespace lockstep {
namespace {

bool OnlyDecodes(const StepPlan& plan) {
  return std::ranges::all_of(plan.chunks, [](const StepPlan::Chunk& chunk) {
    return chunk.token_count == 1 && chunk.samples &&
           chunk.inspected_count() == 0 && !chunk.has_image();
  });
}

// 14 graphs cover 256 rows.
int64_t GraphRows(int64_t rows) {
  if (rows <= 8) return static_cast<int64_t>(std::bit_ceil<uint64_t>(rows));
  return ops::RoundUp(rows, rows <= 64 ? 8 : 64);
}

// The rows of `logits` that tokens are drawn from.
ops::ConstView DrawnRows(const StepInputs::Tensors& tensors,
                         const ops::ConstView& logits) {
  return logits.Rows({0, tensors.sampling.positions.size(0)});
}

}  // namespace

int64_t StepRunner::FixedBytes(const Placement& placement,
                               const TextConfig& config) {
  return LogitAdjuster::FixedBytes(placement, config.vocab_size) +
         StepInputs::ImageBytes(config.image_format) +
         StepOutputs::ScoreGeometry(placement).bytes();
}

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Create(
    std::unique_ptr<Model> model, const TextConfig& config,
    const Placement& placement, const EngineInfo& info,
    const CacheConfig& cache, int threads) {
  ops::Device& device = *placement.device;
  std::unique_ptr<StepRunner> runner(
      new StepRunner(std::move(model), placement, info));
  ASSIGN_OR_RETURN(runner->stream_, device.NewStream(threads));
  RETURN_IF_ERROR(runner->AllocateBuffers(placement, cache));
  for (int i = 0; i < 2; ++i) {
    Slot slot = {StepOutputs(runner->info_, config, device, *runner->stream_)};
    RETURN_IF_ERROR(slot.outputs.Reserve(placement.max_logit_rows));
    ASSIGN_OR_RETURN(slot.inputs,
                     device.AllocateHost(runner->inputs_.staging_bytes()));
    ASSIGN_OR_RETURN(slot.done, runner->stream_->NewEvent());
    runner->slots_.push_back(std::move(slot));
  }
  return runner;
}

// Memory that runs short should do so now, and not under a large batch.
absl::Status StepRunner::AllocateBuffers(const Placement& placement,
                                         const CacheConfig& cache) {
  RETURN_IF_ERROR(workspace_.Reserve(model_->ScratchBytes()).status());
  ASSIGN_OR_RETURN(inputs_,
                   StepInputs::Create(placement, info_, cache.state_slots > 0));
  ASSIGN_OR_RETURN(
      sampled_, ops::Tensor::Allocate(device_, {ops::DType::kI32, {max_rows_}},
                                      ops::MemoryUse::kSparse));
  ASSIGN_OR_RETURN(adjuster_, LogitAdjuster::Create(placement, info_.vocab_size,
                                                    cache.pages));
  ASSIGN_OR_RETURN(scores_, ops::Tensor::Allocate(
                                device_, StepOutputs::ScoreGeometry(placement),
                                ops::MemoryUse::kSparse));
  return absl::OkStatus();
}

StepRunner::StepRunner(std::unique_ptr<Model> model, const Placement& placement,
                       EngineInfo info)
    : info_(std::move(info)),
      device_(*placement.device),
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
  return timer_.Start(communicator, [&](ops::Communicator& timed) {
    return IssueStep(plan, timed);
  });
}

absl::Status StepRunner::IssueStep(const StepPlan& plan,
                                   ops::Communicator& communicator) {
  Slot& slot = slots_[started_ % slots_.size()];
  const bool as_graph = device_.asynchronous() && OnlyDecodes(plan);
  const int64_t rows = std::ssize(plan.chunks);
  const int64_t padding =
      as_graph ? std::min(GraphRows(rows), max_rows_) - rows : 0;
  ASSIGN_OR_RETURN(StepInputs::Tensors tensors,
                   inputs_.Upload(plan, padding, slot.inputs.get(), *stream_));
  tensors.forward.handle = {stream_.get(), &workspace_};
  tensors.forward.communicator = &communicator;
  const bool leads = communicator.rank() == 0;
  if (leads) {
    RETURN_IF_ERROR(slot.outputs.attention().Prepare(plan));
    tensors.forward.inspection.observer = &slot.outputs.attention();
  }
  // All ranks have the logits, and draw the same tokens to feed themselves.
  const bool draws = leads || lookahead() > 0;
  // Biases and penalties change their sizes too often to be part of a graph.
  const bool adjusts = draws && plan.adjusts_logits();
  const bool draws_raw = draws && !adjusts;
  ASSIGN_OR_RETURN(
      const ops::ConstView logits,
      as_graph ? IssueAsGraph(tensors, draws_raw) : Issue(tensors, draws_raw));
  if (adjusts) RETURN_IF_ERROR(AdjustAndDraw(plan, tensors, logits, slot));
  if (leads) {
    RETURN_IF_ERROR(slot.outputs.Fetch(plan, tensors, logits, sampled_.view(),
                                       scores_.view()));
  }
  RETURN_IF_ERROR(slot.done->Record());
  ++started_;
  return absl::OkStatus();
}

absl::StatusOr<ops::ConstView> StepRunner::Issue(
    const StepInputs::Tensors& tensors, bool draws) {
  if (lookahead() > 0) {
    RETURN_IF_ERROR(ops::FeedTokens::Call(tensors.forward.handle, {},
                                          sampled_.view(), tensors.tokens));
  }
  ASSIGN_OR_RETURN(const ops::ConstView logits,
                   model_->Forward(tensors.forward));
  if (draws) RETURN_IF_ERROR(Draw(tensors, DrawnRows(tensors, logits)));
  return logits;
}

absl::StatusOr<ops::ConstView> StepRunner::IssueAsGraph(
    const StepInputs::Tensors& tensors, bool draws) {
  const int64_t rows = tensors.tokens.size(0);
  if (const auto found = graphs_.find({rows, draws}); found != graphs_.end()) {
    RETURN_IF_ERROR(found->second.graph->Launch());
    return found->second.logits;
  }
  // The first step of a size runs call by call, and allocates what it needs.
  // Its graph is recorded while it runs.
  ASSIGN_OR_RETURN(const ops::ConstView logits, Issue(tensors, draws));
  ASSIGN_OR_RETURN(std::unique_ptr<ops::Graph> graph, stream_->Capture([&] {
    return Issue(tensors, draws).status();
  }));
  graphs_[{rows, draws}] = {std::move(graph), logits};
  LogDebug("captured the graph of %d rows", rows);
  return logits;
}

absl::Status StepRunner::AdjustAndDraw(const StepPlan& plan,
                                       const StepInputs::Tensors& tensors,
                                       const ops::ConstView& logits,
                                       Slot& slot) {
  const ops::Handle& handle = tensors.forward.handle;
  RETURN_IF_ERROR(
      adjuster_.Upload(handle, plan, sampled_.view(), slot.adjustments));
  ASSIGN_OR_RETURN(const ops::ConstView adjusted,
                   adjuster_.Adjust(handle, DrawnRows(tensors, logits),
                                    tensors.adjustments));
  return Draw(tensors, adjusted);
}

absl::Status StepRunner::Draw(const StepInputs::Tensors& tensors,
                              const ops::ConstView& logits) {
  return ops::Sample::Call(tensors.forward.handle, {}, logits, tensors.sampling,
                           sampled_.view().Rows({0, logits.size(0)}));
}

absl::Status StepRunner::Finish(ops::Communicator& communicator,
                                StepResult& result) {
  CHECK(unfinished() > 0);
  const Slot& slot = slots_[finished_++ % slots_.size()];
  RETURN_IF_ERROR(communicator.Await(*slot.done));
  timer_.Finish();
  slot.outputs.Read(result);
  return absl::OkStatus();
}

}  // namespace lockstep
