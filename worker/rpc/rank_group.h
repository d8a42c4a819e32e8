#ifndef LOCKSTEP_WORKER_RPC_RANK_GROUP_H_
#define LOCKSTEP_WORKER_RPC_RANK_GROUP_H_

#include <chrono>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ops/collectives/communicator.h"
#include "worker/rpc/group_options.h"
#include "worker/shard.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace lockstep {

// lockstep.worker.v1.RankGroup, at rank 0. It makes that rank's communicator,
// and aborts it, naming the rank, when a lifeline breaks. Thread-safe. It must
// outlive the server that it is registered with.
class RankGroupService {
 public:
  // `on_lost` is called, on a gRPC thread, when an admitted rank goes away.
  static std::unique_ptr<RankGroupService> Create(
      const GroupOptions& options,
      std::function<void(const absl::Status&)> on_lost);
  virtual ~RankGroupService() = default;

  virtual grpc::Service& grpc_service() = 0;

  // Admits ranks that have the signature of `shard`, waits until all have
  // attached, and limits `shard` to the pages that all have. A rank that is
  // refused does not end the wait. Call it once. The communicator lives as long
  // as this object.
  virtual absl::StatusOr<ops::Communicator*> Form(Shard& shard) = 0;

  // Calls `watcher`, on a gRPC thread, when another rank asks the group to
  // drain, and at once if one has. It replaces any earlier watcher, which is
  // not running on return. A watcher must not wait, nor call this object.
  virtual void WatchDrainRequests(std::function<void()> watcher) = 0;

  // From now on ranks are expected to leave, and none is admitted.
  virtual void Dismiss() = 0;

  // Waits until no lifeline is open, but no longer than `timeout`.
  virtual void AwaitDeparture(std::chrono::milliseconds timeout) = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_RANK_GROUP_H_
