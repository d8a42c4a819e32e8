#ifndef LOCKSTEP_OPS_NATIVE_CUDA_NCCL_COMMUNICATOR_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_NCCL_COMMUNICATOR_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ops/collectives/communicator.h"
#include "ops/device.h"

namespace lockstep::ops::cuda {

// Device::FormGroup() for `device`, whose index is `gpu`. The collectives take
// elements of 32 bits and a Handle with a stream, and can be captured. Host
// words and the group's health stay with `host`.
absl::StatusOr<std::shared_ptr<Communicator>> FormNcclGroup(
    Device& device, int gpu, const std::shared_ptr<HostCommunicator>& host,
    const DeviceGroupSpec& spec);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_NCCL_COMMUNICATOR_H_
