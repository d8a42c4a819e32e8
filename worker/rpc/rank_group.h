#ifndef LOCKSTEP_WORKER_RPC_RANK_GROUP_H_
#define LOCKSTEP_WORKER_RPC_RANK_GROUP_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ops/collectives/communicator.h"
#include "worker/rpc/group_options.h"
#include "worker/shard.h"

namespace grpc {
class Service;
}  // namespace grpc

// The two ends of lockstep.worker.v1.RankGroup. Each makes its rank's
// communicator, and aborts it, naming the rank, when a lifeline breaks.
namespace lockstep {

// The end at rank 0. Thread-safe. It must outlive the server that it is
// registered with.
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

// The end at any other rank. Destroying it breaks the lifeline.
class RankGroupMember {
 public:
  static std::unique_ptr<RankGroupMember> Create(
      const std::string& leader_address, int rank, const GroupOptions& options);
  virtual ~RankGroupMember() = default;

  // Waits for rank 0 to be found and to listen, even if it restarts meanwhile,
  // and for all ranks to load. Call it once. The communicator lives as long as
  // this object.
  virtual absl::StatusOr<ops::Communicator*> Join(const Shard& shard) = 0;

  // Asks rank 0 to drain the group and then dismiss it. It does not wait for
  // that. False if this rank is in no group, so that there is nothing to wait
  // for. Thread-safe.
  virtual bool RequestDrain() = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_RANK_GROUP_H_
