#ifndef LOCKSTEP_OPS_NATIVE_CPU_CPU_DEVICE_H_
#define LOCKSTEP_OPS_NATIVE_CPU_CPU_DEVICE_H_

#include "absl/status/statusor.h"
#include "ops/device.h"

namespace lockstep::ops {

// The host's processor. Its streams finish each piece of work before they
// return. Fails if LOCKSTEP_CPU_ISA names instructions that it lacks.
absl::StatusOr<Device*> CpuDevice();

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_NATIVE_CPU_CPU_DEVICE_H_
