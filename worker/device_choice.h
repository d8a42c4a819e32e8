#ifndef LOCKSTEP_WORKER_DEVICE_CHOICE_H_
#define LOCKSTEP_WORKER_DEVICE_CHOICE_H_

#include "absl/status/statusor.h"
#include "ops/device.h"
#include "worker/engine_options.h"

namespace lockstep {

// The device that `options` ask for, once its kernels have been checked.
absl::StatusOr<ops::Device*> OpenDevice(const EngineOptions& options);

// Fills in the batch limits that are 0.
EngineOptions WithDeviceDefaults(EngineOptions options,
                                 const ops::Device& device);

// If `status` says that a GPU's memory ran out, adds which flag to change.
absl::Status ExplainShortage(absl::Status status, const ops::Device& device);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_DEVICE_CHOICE_H_
