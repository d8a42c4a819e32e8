#ifndef LOCKSTEP_OPS_NATIVE_CPU_CPU_STREAM_H_
#define LOCKSTEP_OPS_NATIVE_CPU_CPU_STREAM_H_

#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/native/cpu/thread_pool.h"
#include "ops/stream.h"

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

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_CPU_STREAM_H_
