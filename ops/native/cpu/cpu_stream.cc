#include "ops/native/cpu/cpu_stream.h"

#include <algorithm>

#include "core/status_macros.h"
#include "ops/native/cpu/cpu_device.h"

namespace lockstep::ops::cpu {
namespace {

// Fewer values take less time than handing them to another thread.
constexpr int64_t kLeastValuesPerTask = 8192;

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

ThreadPool& PoolOf(const Handle& handle) {
  if (handle.stream != nullptr) {
    return static_cast<CpuStream*>(handle.stream)->pool();
  }
  thread_local ThreadPool this_thread_alone(1);
  return this_thread_alone;
}

absl::StatusOr<std::byte*> ReserveBytes(const Handle& handle, int64_t bytes) {
  if (handle.workspace != nullptr) return handle.workspace->Reserve(bytes);
  ASSIGN_OR_RETURN(Device* const device, CpuDevice());
  thread_local Workspace workspace(*device);
  return workspace.Reserve(bytes);
}

void ForEachRow(const Handle& handle, int64_t rows, int64_t width,
                absl::FunctionRef<void(int64_t row)> visit) {
  ThreadPool& pool = PoolOf(handle);
  const auto tasks = std::min<int64_t>(
      {rows, DivideRoundingUp(rows * width, kLeastValuesPerTask),
       pool.threads()});
  pool.Run(tasks, [&](int64_t task, int /*thread*/) {
    const Range part = EvenPart(rows, tasks, task);
    for (int64_t row = part.begin; row < part.end; ++row) visit(row);
  });
}

}  // namespace lockstep::ops::cpu
