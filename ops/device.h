#ifndef LOCKSTEP_OPS_DEVICE_H_
#define LOCKSTEP_OPS_DEVICE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/machine.h"
#include "ops/stream.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

class Communicator;
class HostCommunicator;

// Owns device memory.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

enum class MemoryUse {
  kDense,   // All of it will be written soon, so large pages pay.
  kSparse,  // Where the device can, it is committed only as it is touched.
};

// How the devices of a group's ranks connect.
struct DeviceGroupSpec {
  std::string id;  // What Device::NewGroupId() gave rank 0.
  std::chrono::milliseconds join_timeout = {};
  // A device that holds on to its collectives for longer ends the process.
  std::chrono::milliseconds close_timeout = std::chrono::seconds(10);
};

// The largest call of PagedAttention that a model can make.
struct AttentionBounds {
  int sequences = 0;
  int query_heads = 0;
  int head_dim = 0;
  int positions = 0;
};

// A processor with memory. Devices live as long as the process. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceType type() const = 0;
  // Devices of one kind compute the same bits. For example "cpu/avx512".
  virtual std::string kind() const = 0;

  // Whether a stream's work goes on after the call that issued it has returned.
  virtual bool asynchronous() const = 0;

  virtual absl::StatusOr<MemoryBudget> Memory() const = 0;

  // How much of a Workspace attention can take, where that is worth planning.
  virtual int64_t ScratchBytes(const AttentionBounds& /*bounds*/) const {
    return 0;
  }

  // Uninitialized memory, aligned for any vector. ResourceExhausted if there
  // is not enough.
  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes, MemoryUse use) = 0;
  // Uninitialized host memory that streams copy from and to without waiting.
  virtual absl::StatusOr<Buffer> AllocateHost(int64_t bytes) = 0;

  // `threads` is how many host threads the stream may compute on.
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream(int threads) = 0;

  // Fails if a library that groups need is absent.
  virtual absl::Status CheckGroupSupport() const { return absl::OkStatus(); }
  // For rank 0: the bytes by which the devices of a new group find each other.
  virtual absl::StatusOr<std::string> NewGroupId() { return std::string(); }
  // All ranks call this together, and get collectives for their devices' memory
  // that fail when `host` does. For the CPU that is `host` itself.
  virtual absl::StatusOr<std::shared_ptr<Communicator>> FormGroup(
      const std::shared_ptr<HostCommunicator>& host,
      const DeviceGroupSpec& spec) = 0;
};

// The device called `name`: "cpu", "cuda", or "auto" for CUDA on a machine that
// has a usable GPU. `gpu` picks among the visible GPUs, and one that is not
// there is OutOfRange.
absl::StatusOr<Device*> FindDevice(std::string_view name, int gpu = 0);

// Each kind of device that is linked in calls this as the program starts.
bool RegisterDevices(DeviceType type, absl::StatusOr<Device*> (*find)(int gpu));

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
  // Queued work and graphs may still point here. Together they are smaller
  // than `buffer_`.
  std::vector<Buffer> outgrown_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_DEVICE_H_
