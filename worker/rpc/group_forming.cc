#include "worker/rpc/group_forming.h"

#include <thread>

#include "core/logging.h"
#include "core/status_macros.h"
#include "worker/device_choice.h"

namespace lockstep {

absl::Status RankLost(int rank) {
  return Error(absl::StatusCode::kUnavailable,
               "rank %d was lost, so its group cannot go on", rank);
}

void AwaitCause(const ops::HostCommunicator& host) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  while (host.Health().ok() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

absl::StatusOr<std::unique_ptr<ops::NetworkCommunicator>> ListenForRanks(
    const ops::Route& route, int rank, int size,
    std::chrono::milliseconds step_timeout) {
  LogInfo("connecting to the other ranks over the network, from %s on %s",
          route.address, route.interface);
  RETURN_IF_ERROR(ops::PointNcclAt(route));
  return ops::NetworkCommunicator::Listen(route.address, rank, size,
                                          step_timeout);
}

absl::StatusOr<std::shared_ptr<ops::Communicator>> FormDeviceGroup(
    const Shard& shard, const std::shared_ptr<ops::HostCommunicator>& host,
    const ops::DeviceGroupSpec& spec) {
  auto group = shard.device().FormGroup(host, spec);
  if (group.ok()) return group;
  return ExplainShortage(group.status(), shard.device());
}

}  // namespace lockstep
