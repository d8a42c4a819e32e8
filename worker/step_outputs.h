#ifndef LOCKSTEP_WORKER_STEP_OUTPUTS_H_
#define LOCKSTEP_WORKER_STEP_OUTPUTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"
#include "worker/attention_capture.h"
#include "worker/host_buffer.h"
#include "worker/step_inputs.h"
#include "worker/step_plan.h"

namespace lockstep {

// Brings one step's result from rank 0's device to the host. It allocates only
// for a step that gives more than those before it.
class StepOutputs {
 public:
  // Of the device memory that Fetch() needs for scores.
  static ops::Geometry ScoreGeometry(const Placement& placement);

  // All but `config` must outlive it.
  StepOutputs(const EngineInfo& info, const TextConfig& config,
              ops::Device& device, ops::Stream& stream)
      : vocab_size_(info.vocab_size),
        device_(device),
        attention_(info, config, device, stream) {}

  // Sets aside what a step needs that gives only tokens.
  absl::Status Reserve(int64_t draws) { return tokens_.Resize(device_, draws); }

  AttentionCapture& attention() { return attention_; }

  // Issues the scoring and the copies, behind the step's draws in `sampled`.
  absl::Status Fetch(const StepPlan& plan, const StepInputs::Tensors& tensors,
                     const ops::ConstView& logits,
                     const ops::ConstView& sampled,
                     const ops::View& score_memory);
  // Once that has run.
  void Read(StepResult& result) const;

 private:
  absl::Status FetchLogits(ops::Stream& stream, const StepPlan& plan,
                           const ops::ConstView& logits);
  absl::Status FetchScores(const StepInputs::Tensors& tensors,
                           const ops::ConstView& logits,
                           const ops::ConstView& sampled,
                           const ops::View& score_memory);

  const int64_t vocab_size_;
  ops::Device& device_;
  HostBuffer<TokenId> tokens_;
  HostBuffer<float> logits_;
  HostBuffer<int32_t> scores_;
  std::vector<int32_t> top_counts_;  // Of each score.
  AttentionCapture attention_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_OUTPUTS_H_
