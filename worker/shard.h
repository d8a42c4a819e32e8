#ifndef LOCKSTEP_WORKER_SHARD_H_
#define LOCKSTEP_WORKER_SHARD_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "ops/collectives/communicator.h"
#include "worker/engine_options.h"

namespace lockstep {

// One rank's part of a model, loaded and ready to run steps.
class Shard {
 public:
  // Checks the options and the checkpoint, then loads the weights of rank
  // `rank` of `size`, logging each phase. It talks to no other rank.
  static absl::StatusOr<std::unique_ptr<Shard>> Load(
      const EngineOptions& options, int rank, int size);
  ~Shard();

  const EngineInfo& info() const;

  // A line of text that is equal on all ranks that can form one group: the
  // fingerprint, the group's size and the limits that size their buffers.
  std::string group_signature() const;

  // For every rank but 0: runs the steps that rank 0 sends until it says to
  // stop (OK) or the group fails. Call it once all ranks have loaded.
  absl::Status Follow(ops::Communicator& communicator);
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SHARD_H_
