#ifndef LOCKSTEP_OPS_DEVICE_H_
#define LOCKSTEP_OPS_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// Owns device memory.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

enum class MemoryUse {
  kDense,   // All of it will be written soon, so large pages pay.
  kSparse,  // Where the device can, it is committed only as it is touched.
};

// A queue of work on a device. Operators and copies run in the order in which
// they were issued, perhaps after their call has returned. Thread-compatible.
class Stream {
 public:
  virtual ~Stream() = default;

  // The view is dense and as long as the span. The host memory must be left
  // alone until Synchronize() returns.
  virtual absl::Status CopyToDevice(std::span<const std::byte> from,
                                    const View& to) = 0;
  virtual absl::Status CopyToHost(const ConstView& from,
                                  std::span<std::byte> to) = 0;

  // Waits for all the work that was issued.
  virtual absl::Status Synchronize() = 0;
};

// A processor with memory. Devices live as long as the process. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceType type() const = 0;
  // Devices of one kind compute the same bits. For example "cpu/avx512".
  virtual std::string kind() const = 0;

  // Uninitialized memory, aligned for any vector. ResourceExhausted if there
  // is not enough.
  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes, MemoryUse use) = 0;
  // `threads` is how many host threads the stream may compute on.
  virtual std::unique_ptr<Stream> NewStream(int threads) = 0;
};

// The device called `name`: "cpu", "cuda", or "auto" for the best available.
absl::StatusOr<Device*> FindDevice(std::string_view name);

// A tensor that owns its memory.
class Tensor {
 public:
  static absl::StatusOr<Tensor> Allocate(Device& device,
                                         const Geometry& geometry,
                                         MemoryUse use);

  View view() const { return {buffer_.get(), geometry_}; }

 private:
  Buffer buffer_;
  Geometry geometry_;
};

// Scratch memory for the operators of one stream. It only grows, so a steady
// workload allocates nothing. Thread-compatible.
class Workspace {
 public:
  explicit Workspace(Device& device) : device_(device) {}

  // At least `bytes` of memory, valid until the next call.
  absl::StatusOr<std::byte*> Reserve(int64_t bytes);

 private:
  Device& device_;
  Buffer buffer_;
  int64_t capacity_ = 0;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_DEVICE_H_
