#include "ops/check/quick_check.h"

#include <memory>
#include <vector>

#include "core/status_macros.h"
#include "ops/base/gemm.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

absl::Status RunQuickOnes(const std::vector<KernelCheck>& checks,
                          Device& device, const Config& config) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.NewStream(1));
  for (const KernelCheck& check : checks) {
    if (!check.quick) continue;
    absl::Status status = RunCheck(check, device, *stream, config).status();
    if (status.ok()) continue;
    // These are no fault of the kernel.
    if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) {
      return status;
    }
    if (config.implementation_index == kVendorSlot) {
      if (absl::IsUnimplemented(status)) continue;
      if (absl::IsFailedPrecondition(status)) return status;
    }
    return Error(status.code(),
                 "%s (%s) failed its check on %s: %s; `lockstep doctor` checks "
                 "every kernel",
                 check.kernel, check.variant, device.kind(), status.message());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status QuickCheck(Device& device, const Config& config) {
  return RunQuickOnes(KernelChecks(device.type()), device, config);
}

absl::Status QuickCheckOfHeads(Device& device, DType cache, int64_t head_dim) {
  return RunQuickOnes({AttentionCheckFor(cache, head_dim)}, device, {});
}

absl::Status QuickCheckOfVendor(Device& device) {
  return RunQuickOnes(VendorChecks(), device, {kVendorSlot});
}

}  // namespace lockstep::ops
