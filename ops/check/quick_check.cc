#include "ops/check/quick_check.h"

#include <memory>

#include "core/status_macros.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {

absl::Status QuickCheck(Device& device, const Config& config) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.NewStream(1));
  for (const KernelCheck& check : KernelChecks()) {
    if (!check.quick) continue;
    const absl::Status status =
        RunCheck(check, device, *stream, config).status();
    if (status.ok()) continue;
    return Error(status.code(),
                 "%s (%s) failed its check on %s: %s; `lockstep doctor` "
                 "checks every kernel",
                 check.kernel, check.variant, device.kind(), status.message());
  }
  return absl::OkStatus();
}

}  // namespace lockstep::ops
