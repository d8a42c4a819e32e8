#include "ops/operator.h"

#include "absl/strings/str_join.h"

namespace lockstep::ops {

absl::Status NoSuchSlot(int index, DeviceType device,
                        std::span<const int> slots) {
  if (slots.empty()) {
    return Error(absl::StatusCode::kUnimplemented,
                 "no slot for the device %s is in this build", Name(device));
  }
  return Invalid("there is no implementation %d for %s, whose slots are %s",
                 index, Name(device), absl::StrJoin(slots, ", "));
}

}  // namespace lockstep::ops
