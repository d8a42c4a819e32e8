#ifndef LOCKSTEP_WORKER_RPC_RANK_GROUP_MEMBER_H_
#define LOCKSTEP_WORKER_RPC_RANK_GROUP_MEMBER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ops/collectives/communicator.h"
#include "worker/rpc/group_options.h"
#include "worker/shard.h"

namespace lockstep {

// The caller of lockstep.worker.v1.RankGroup, at any rank but 0. It makes that
// rank's communicator, and aborts it when the lifeline to rank 0 breaks.
// Destroying it breaks the lifeline.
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

#endif  // LOCKSTEP_WORKER_RPC_RANK_GROUP_MEMBER_H_
