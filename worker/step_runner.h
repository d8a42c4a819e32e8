#ifndef LOCKSTEP_WORKER_STEP_RUNNER_H_
#define LOCKSTEP_WORKER_STEP_RUNNER_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "models/model.h"
#include "worker/step_inputs.h"
#include "worker/step_plan.h"

namespace lockstep {

// Runs plans on one rank's shard. A step like the one before it allocates
// nothing. Thread-compatible.
class StepRunner {
 public:
  // `model` is loaded, and was built for `placement`.
  static absl::StatusOr<std::unique_ptr<StepRunner>> Create(
      std::unique_ptr<Model> model, const Placement& placement,
      int context_length, int threads);

  // On rank 0, returns a token for each chunk that samples, valid until the
  // next call. The other ranks draw none.
  absl::StatusOr<std::span<const TokenId>> Run(const StepPlan& plan,
                                               ops::Communicator& communicator);

  // The logits behind token `row` of the last step.
  absl::StatusOr<std::vector<float>> ReadLogits(int64_t row);

 private:
  StepRunner(std::unique_ptr<Model> model, const Placement& placement,
             int threads, StepInputs inputs, ops::Tensor sampled);

  const std::unique_ptr<Model> model_;
  const std::unique_ptr<ops::Stream> stream_;
  ops::Workspace workspace_;
  StepInputs inputs_;
  ops::ConstView logits_;
  ops::Tensor sampled_;
  std::vector<TokenId> sampled_on_host_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_RUNNER_H_
