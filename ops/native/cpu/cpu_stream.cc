#include "ops/native/cpu/cpu_stream.h"

#include <algorithm>

#include "core/logging.h"

namespace lockstep::ops::cpu {
namespace {

void CheckCopy(const ConstView& view, size_t host_bytes) {
  CHECK(view.geometry().IsDenseFrom(0) &&
        view.geometry().bytes() == static_cast<int64_t>(host_bytes));
}

// Work on the CPU is done by the time that its call returns.
class ReachedEvent final : public Event {
 public:
  absl::Status Record() override { return absl::OkStatus(); }
  absl::StatusOr<bool> Reached() override { return true; }
  absl::Status Wait() override { return absl::OkStatus(); }
};

}  // namespace

absl::Status CpuStream::CopyToDevice(std::span<const std::byte> from,
                                     const View& to) {
  CheckCopy(to, from.size());
  std::ranges::copy(from, to.bytes());
  return absl::OkStatus();
}

absl::Status CpuStream::CopyToHost(const ConstView& from,
                                   std::span<std::byte> to) {
  CheckCopy(from, to.size());
  std::copy_n(from.bytes(), to.size(), to.data());
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Event>> CpuStream::NewEvent() {
  return std::make_unique<ReachedEvent>();
}

absl::StatusOr<std::unique_ptr<Graph>> CpuStream::Capture(
    absl::FunctionRef<absl::Status()> /*issue*/) {
  return absl::FailedPreconditionError("the CPU has no graphs");
}

}  // namespace lockstep::ops::cpu
