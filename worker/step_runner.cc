#include "worker/step_runner.h"

#include <utility>

#include "core/status_macros.h"
#include "ops/base/sample.h"

namespace lockstep {

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Create(
    std::unique_ptr<Model> model, const Placement& placement,
    int context_length, int threads) {
  ASSIGN_OR_RETURN(StepInputs inputs,
                   StepInputs::Create(placement, context_length));
  ASSIGN_OR_RETURN(
      ops::Tensor sampled,
      ops::Tensor::Allocate(*placement.device,
                            {ops::DType::kI32, {placement.max_logit_rows}},
                            ops::MemoryUse::kSparse));
  return std::unique_ptr<StepRunner>(new StepRunner(std::move(model), placement,
                                                    threads, std::move(inputs),
                                                    std::move(sampled)));
}

StepRunner::StepRunner(std::unique_ptr<Model> model, const Placement& placement,
                       int threads, StepInputs inputs, ops::Tensor sampled)
    : model_(std::move(model)),
      stream_(placement.device->NewStream(threads).value()),
      workspace_(*placement.device),
      inputs_(std::move(inputs)),
      sampled_(std::move(sampled)),
      sampled_on_host_(placement.max_logit_rows) {}

absl::StatusOr<std::span<const TokenId>> StepRunner::Run(
    const StepPlan& plan, ops::Communicator& communicator) {
  if (plan.empty()) return std::span<const TokenId>();
  const ops::Handle handle = {stream_.get(), &workspace_};
  ASSIGN_OR_RETURN(StepInputs::Tensors tensors, inputs_.Upload(plan, *stream_));
  tensors.forward.handle = handle;
  tensors.forward.communicator = &communicator;
  ASSIGN_OR_RETURN(logits_, model_->Forward(tensors.forward));

  std::span<TokenId> tokens;
  if (communicator.rank() == 0) {
    const ops::View sampled = sampled_.view().Rows({0, logits_.size(0)});
    tokens = std::span(sampled_on_host_).first(sampled.size(0));
    RETURN_IF_ERROR(
        ops::Sample::Call(handle, {}, logits_, tensors.sampling, sampled));
    RETURN_IF_ERROR(
        stream_->CopyToHost(sampled, std::as_writable_bytes(tokens)));
  }
  RETURN_IF_ERROR(stream_->Synchronize());
  return tokens;
}

absl::StatusOr<std::vector<float>> StepRunner::ReadLogits(int64_t row) {
  std::vector<float> logits(logits_.size(1));
  RETURN_IF_ERROR(stream_->CopyToHost(
      logits_.Rows({row, row + 1}), std::as_writable_bytes(std::span(logits))));
  RETURN_IF_ERROR(stream_->Synchronize());
  return logits;
}

}  // namespace lockstep
