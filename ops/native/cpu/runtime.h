#ifndef LOCKSTEP_OPS_NATIVE_CPU_RUNTIME_H_
#define LOCKSTEP_OPS_NATIVE_CPU_RUNTIME_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/handle.h"
#include "ops/native/cpu/thread_pool.h"

// What a CPU operator makes of its Handle.
namespace lockstep::ops::cpu {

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

#endif  // LOCKSTEP_OPS_NATIVE_CPU_RUNTIME_H_
