#ifndef LOCKSTEP_WORKER_STEP_RUNNER_H_
#define LOCKSTEP_WORKER_STEP_RUNNER_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "models/model.h"
#include "models/text_config.h"
#include "worker/host_buffer.h"
#include "worker/logit_adjuster.h"
#include "worker/step_inputs.h"
#include "worker/step_outputs.h"
#include "worker/step_plan.h"
#include "worker/step_timer.h"

namespace lockstep {

// Runs plans on one rank's shard. A step like the one before it allocates
// nothing. Thread-compatible.
//
// On an asynchronous device a step may start before the last one has finished,
// and steps that only decode run as graphs, padded to a few batch sizes.
class StepRunner {
 public:
  // The device memory that it takes whatever the size of the KV cache.
  static int64_t FixedBytes(const Placement& placement,
                            const TextConfig& config);

  // `model` is loaded, was built from `config` for `placement`, and has
  // `cache`.
  static absl::StatusOr<std::unique_ptr<StepRunner>> Create(
      std::unique_ptr<Model> model, const TextConfig& config,
      const Placement& placement, const EngineInfo& info,
      const CacheConfig& cache, int threads);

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
    StepOutputs outputs;
    ops::Buffer inputs;
    HostBuffer<int32_t> adjustments;
    std::unique_ptr<ops::Event> done;
  };

  struct DecodeGraph {
    std::unique_ptr<ops::Graph> graph;
    ops::ConstView logits;
  };

  StepRunner(std::unique_ptr<Model> model, const Placement& placement,
             EngineInfo info);

  absl::Status AllocateBuffers(const Placement& placement,
                               const CacheConfig& cache);
  absl::Status IssueStep(const StepPlan& plan, ops::Communicator& communicator);
  // These two return the logits. With `draws` they sample those as they are.
  absl::StatusOr<ops::ConstView> Issue(const StepInputs::Tensors& tensors,
                                       bool draws);
  absl::StatusOr<ops::ConstView> IssueAsGraph(
      const StepInputs::Tensors& tensors, bool draws);
  absl::Status AdjustAndDraw(const StepPlan& plan,
                             const StepInputs::Tensors& tensors,
                             const ops::ConstView& logits, Slot& slot);
  absl::Status Draw(const StepInputs::Tensors& tensors,
                    const ops::ConstView& logits);

  const EngineInfo info_;
  ops::Device& device_;
  const int64_t max_rows_;
  const std::unique_ptr<Model> model_;
  std::unique_ptr<ops::Stream> stream_;
  ops::Workspace workspace_;
  StepInputs inputs_;
  ops::Tensor sampled_;  // The last step's tokens.
  LogitAdjuster adjuster_;
  ops::Tensor scores_;
  std::vector<Slot> slots_;  // Step n has slot n % 2.
  StepTimer timer_{device_.asynchronous()};
  int64_t started_ = 0;
  int64_t finished_ = 0;
  // By their rows, and whether they draw.
  absl::flat_hash_map<std::pair<int64_t, bool>, DecodeGraph> graphs_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_RUNNER_H_
