#include "ops/collectives/host_communicator.h"

#include "core/status_macros.h"

namespace lockstep::ops {

absl::Status HostCommunicator::NoAnswerFrom(std::optional<int> peer) const {
  return Error(absl::StatusCode::kDeadlineExceeded,
               "%s did not answer rank %d within %g s (--step-timeout)",
               peer ? absl::StrFormat("rank %d", *peer) : "the GPUs", rank(),
               std::chrono::duration<double>(timeout()).count());
}

absl::Status HostCommunicator::DisagreementWith(int peer) const {
  return Error(absl::StatusCode::kInternal,
               "ranks %d and %d are in different collectives", rank(), peer);
}

}  // namespace lockstep::ops
