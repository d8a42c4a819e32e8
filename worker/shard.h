#ifndef LOCKSTEP_WORKER_SHARD_H_
#define LOCKSTEP_WORKER_SHARD_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "ops/collectives/communicator.h"
#include "ops/device.h"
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
  static absl::StatusOr<std::unique_ptr<Shard>> Load(const EngineOptions& given,
                                                     int rank, int size);
  ~Shard();

  const EngineInfo& info() const { return info_; }
  ops::Device& device() const { return *device_; }
  const SchedulerLimits& limits() const { return limits_; }

  // The size of this rank's KV cache. GPUs differ in their free memory, so rank
  // 0 must limit its own to the group's least before it plans a step.
  int64_t pages() const { return limits_.pages; }
  void LimitPages(int64_t pages);
  // The same for its state slots.
  absl::Status LimitSlots(int64_t slots);

  // Only rank 0 keeps them.
  const TextAssets& text_assets() const { return text_assets_; }

  // A line of text that is equal on all ranks that can form one group: the
  // fingerprint, the group's size and the limits that size their buffers.
  std::string group_signature() const;

  // How many steps may be unfinished when another starts.
  int lookahead() const;
  // For rank 0: has all ranks start `plan`. An empty one needs no Finish(), and
  // makes the other ranks finish theirs.
  absl::Status Start(const StepPlan& plan, ops::Communicator& communicator);
  // For rank 0: waits for the oldest unfinished step.
  absl::Status Finish(ops::Communicator& communicator, StepResult& result);
  // For rank 0: ends Follow() on the others.
  absl::Status Dismiss(ops::Communicator& communicator);

  // For every rank but 0: runs the steps that rank 0 sends until it says to
  // stop (OK) or the group fails. Then it leaves.
  absl::Status Follow(ops::Communicator& communicator);

  // Ends this rank's use of `communicator`, whether or not the group is well.
  void Leave(ops::Communicator& communicator);

 private:
  Shard();

  absl::Status FollowUntilDismissed(ops::Communicator& communicator);
  absl::Status FinishAllBut(int unfinished, ops::Communicator& communicator);

  ops::Device* device_ = nullptr;
  std::string quantize_;  // A fingerprint covers it, but cannot show it.
  EngineInfo info_;
  SchedulerLimits limits_;
  TextAssets text_assets_;
  std::unique_ptr<StepRunner> runner_;
  std::vector<int32_t> message_;  // A plan, or nothing to say stop.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SHARD_H_
