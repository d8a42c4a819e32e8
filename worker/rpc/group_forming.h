#ifndef LOCKSTEP_WORKER_RPC_GROUP_FORMING_H_
#define LOCKSTEP_WORKER_RPC_GROUP_FORMING_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "ops/collectives/network/network.h"
#include "ops/collectives/network/route.h"
#include "worker/shard.h"

// The steps in forming a group that rank 0 and the others have in common.
namespace lockstep {

inline double Seconds(std::chrono::milliseconds duration) {
  return std::chrono::duration<double>(duration).count();
}

absl::Status RankLost(int rank);

// On a network, a rank's last word on why the group failed races the break of
// its lifeline. This gives it a moment to arrive.
void AwaitCause(const ops::HostCommunicator& host);

// Opens this rank's end of the network, and sends NCCL the same way.
absl::StatusOr<std::unique_ptr<ops::NetworkCommunicator>> ListenForRanks(
    const ops::Route& route, int rank, int size,
    std::chrono::milliseconds step_timeout);

absl::StatusOr<std::shared_ptr<ops::Communicator>> FormDeviceGroup(
    const Shard& shard, const std::shared_ptr<ops::HostCommunicator>& host,
    const ops::DeviceGroupSpec& spec);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_GROUP_FORMING_H_
