#ifndef LOCKSTEP_WORKER_SHARD_H_
#define LOCKSTEP_WORKER_SHARD_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "ops/collectives/communicator.h"
#include "worker/engine_options.h"
#include "worker/scheduler.h"
#include "worker/step_plan.h"

namespace lockstep {

class StepRunner;

// One rank's part of a model, loaded and ready to run steps. Steps may start
// once all ranks have loaded. Thread-compatible.
class Shard {
 public:
  // Checks the options and the checkpoint, then loads the weights of rank
  // `rank` of `size`, logging each phase. It talks to no other rank.
  static absl::StatusOr<std::unique_ptr<Shard>> Load(
      const EngineOptions& options, int rank, int size);
  ~Shard();

  const EngineInfo& info() const { return info_; }
  const SchedulerLimits& limits() const { return limits_; }
  // Only rank 0 keeps them.
  const TextAssets& text_assets() const { return text_assets_; }

  // A line of text that is equal on all ranks that can form one group: the
  // fingerprint, the group's size and the limits that size their buffers.
  std::string group_signature() const;

  // For rank 0: has all ranks run `plan`, which may be empty. Returns a token
  // for each chunk that samples, valid until the next call.
  absl::StatusOr<std::span<const TokenId>> Lead(
      const StepPlan& plan, ops::Communicator& communicator);
  // For rank 0: the logits behind token `row` of the last step.
  absl::StatusOr<std::vector<float>> ReadLogits(int64_t row);
  // For rank 0: ends Follow() on the others.
  absl::Status Dismiss(ops::Communicator& communicator);

  // For every rank but 0: runs the steps that rank 0 sends until it says to
  // stop (OK) or the group fails.
  absl::Status Follow(ops::Communicator& communicator);

 private:
  Shard();

  EngineInfo info_;
  SchedulerLimits limits_;
  TextAssets text_assets_;
  std::unique_ptr<StepRunner> runner_;
  std::vector<int32_t> message_;  // A plan, or nothing to say stop.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SHARD_H_
