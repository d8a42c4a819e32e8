#ifndef LOCKSTEP_OPS_CHECK_QUICK_CHECK_H_
#define LOCKSTEP_OPS_CHECK_QUICK_CHECK_H_

#include "absl/status/status.h"
#include "ops/device.h"
#include "ops/handle.h"

namespace lockstep::ops {

// Runs a small case of each kernel of `device` against the CPU's reference. The
// error names the first kernel that disagrees. It frees all that it allocates.
absl::Status QuickCheck(Device& device, const Config& config = {});

// The same for a model's heads. InvalidArgument if they are too large.
absl::Status QuickCheckOfHeads(Device& device, DType cache, int64_t head_dim);

// The same for Gemm's kVendorSlot. FailedPrecondition if its library is absent.
absl::Status QuickCheckOfVendor(Device& device);

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CHECK_QUICK_CHECK_H_
