#ifndef LOCKSTEP_WORKER_STEP_RUNNER_H_
#define LOCKSTEP_WORKER_STEP_RUNNER_H_

#include <array>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "models/model.h"
#include "worker/step_inputs.h"
#include "worker/step_plan.h"

namespace lockstep {

// Runs plans on one rank's shard. A step like the one before it allocates
// nothing. Thread-compatible.
//
// On an asynchronous device a step may start before the last one has finished,
// and steps that only decode run as graphs, padded to a few batch sizes.
class StepRunner {
 public:
  // `model` is loaded, and was built for `placement`.
  static absl::StatusOr<std::unique_ptr<StepRunner>> Create(
      std::unique_ptr<Model> model, const Placement& placement,
      int context_length, int threads);

  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;
  ~StepRunner();

  // How many steps may be unfinished when another starts.
  int lookahead() const { return device_.asynchronous() ? 1 : 0; }
  int unfinished() const { return static_cast<int>(started_ - finished_); }

  // `plan` is not empty.
  absl::Status Start(const StepPlan& plan, ops::Communicator& communicator);

  // Waits for the oldest unfinished step. Only rank 0 gets rows in `result`.
  absl::Status Finish(ops::Communicator& communicator, StepResult& result);

  void DropGraphs() { graphs_.clear(); }

 private:
  // What the host keeps of a step until it has finished.
  struct Slot {
    ops::Buffer inputs;
    ops::Buffer tokens;
    int64_t rows = 0;
    ops::Buffer logits;
    int64_t logits_capacity = 0;  // In bytes.
    std::vector<int64_t> rows_with_logits;
    std::unique_ptr<ops::Event> done;
  };

  struct DecodeGraph {
    std::unique_ptr<ops::Graph> graph;
    ops::ConstView logits;
  };

  StepRunner(std::unique_ptr<Model> model, const Placement& placement);

  // These two return the logits.
  absl::StatusOr<ops::ConstView> Issue(const StepInputs::Tensors& tensors);
  absl::StatusOr<ops::ConstView> IssueAsGraph(
      const StepInputs::Tensors& tensors);
  absl::Status FetchResult(const StepPlan& plan, const ops::ConstView& logits,
                           Slot& slot);

  ops::Device& device_;
  const int64_t max_rows_;
  const std::unique_ptr<Model> model_;
  std::unique_ptr<ops::Stream> stream_;
  ops::Workspace workspace_;
  StepInputs inputs_;
  ops::Tensor sampled_;  // The last step's tokens.
  int64_t vocabulary_ = 0;
  std::array<Slot, 2> slots_;  // Step n has slot n % 2.
  std::vector<ops::Buffer> outgrown_;
  int64_t started_ = 0;
  int64_t finished_ = 0;
  absl::flat_hash_map<int64_t, DecodeGraph> graphs_;  // By their rows.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_RUNNER_H_
