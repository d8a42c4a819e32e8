#ifndef LOCKSTEP_OPS_NATIVE_CPU_CPU_STREAM_H_
#define LOCKSTEP_OPS_NATIVE_CPU_CPU_STREAM_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/device.h"
#include "ops/handle.h"
#include "ops/native/cpu/thread_pool.h"

namespace lockstep::ops::cpu {

class CpuStream final : public Stream {
 public:
  explicit CpuStream(int threads) : pool_(threads) {}

  absl::Status CopyToDevice(std::span<const std::byte> from,
                            const View& to) override;
  absl::Status CopyToHost(const ConstView& from,
                          std::span<std::byte> to) override;
  absl::Status Synchronize() override { return absl::OkStatus(); }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override;
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      absl::FunctionRef<absl::Status()> issue) override;

  ThreadPool& pool() { return pool_; }

 private:
  ThreadPool pool_;
};

// What a CPU operator makes of its Handle.

ThreadPool& PoolOf(const Handle& handle);

absl::StatusOr<std::byte*> ReserveBytes(const Handle& handle, int64_t bytes);

// Scratch memory for `count` values, valid until the operator returns.
template <typename T>
absl::StatusOr<T*> Reserve(const Handle& handle, int64_t count) {
  const absl::StatusOr<std::byte*> bytes =
      ReserveBytes(handle, count * sizeof(T));
  if (!bytes.ok()) return bytes.status();
  return reinterpret_cast<T*>(*bytes);
}

// Calls `visit` for each of `rows` rows of about `width` values each, on as
// many threads as that much work pays for.
void ForEachRow(const Handle& handle, int64_t rows, int64_t width,
                absl::FunctionRef<void(int64_t row)> visit);

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_CPU_STREAM_H_
