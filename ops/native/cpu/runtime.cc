#include "ops/native/cpu/runtime.h"

#include <algorithm>

#include "core/status_macros.h"
#include "ops/native/cpu/cpu_device.h"
#include "ops/native/cpu/cpu_stream.h"

namespace lockstep::ops::cpu {
namespace {

// Fewer values take less time than handing them to another thread.
constexpr int64_t kLeastValuesPerTask = 8192;

}  // namespace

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
  const auto tasks =
      std::min<int64_t>({rows,
                         DivideRoundingUp(rows * std::max<int64_t>(width, 1),
                                          kLeastValuesPerTask),
                         pool.threads()});
  pool.Run(tasks, [&](int64_t task, int /*thread*/) {
    const Range part = EvenPart(rows, tasks, task);
    for (int64_t row = part.begin; row < part.end; ++row) visit(row);
  });
}

}  // namespace lockstep::ops::cpu
