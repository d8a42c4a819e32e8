#include "ops/device.h"

#include <algorithm>
#include <utility>

#include "core/status_macros.h"

namespace lockstep::ops {
namespace {

absl::StatusOr<Device*> (*find_cpu)(int) = nullptr;
absl::StatusOr<Device*> (*find_gpu)(int) = [](int) -> absl::StatusOr<Device*> {
  return absl::FailedPreconditionError("this build has no CUDA support");
};

}  // namespace

bool RegisterDevices(DeviceType type,
                     absl::StatusOr<Device*> (*find)(int gpu)) {
  (type == DeviceType::kCpu ? find_cpu : find_gpu) = find;
  return true;
}

absl::StatusOr<Device*> FindDevice(std::string_view name, int gpu) {
  if (name == "cpu") return find_cpu(0);
  if (name == "cuda") return find_gpu(gpu);
  if (name != "auto") {
    return Invalid("unknown device \"%s\"; use auto, cpu or cuda", name);
  }
  // Asking for the first GPU makes all ranks of a machine choose alike. A
  // driver that is there but fails is an error, not a reason to run slowly.
  return absl::IsFailedPrecondition(find_gpu(0).status()) ? find_cpu(0)
                                                          : find_gpu(gpu);
}

absl::StatusOr<Tensor> Tensor::Allocate(Device& device,
                                        const Geometry& geometry,
                                        MemoryUse use) {
  Tensor tensor;
  ASSIGN_OR_RETURN(tensor.buffer_, device.Allocate(geometry.bytes(), use));
  tensor.geometry_ = geometry;
  tensor.geometry_.device = device.type();
  return tensor;
}

absl::StatusOr<std::byte*> Workspace::Reserve(int64_t bytes) {
  if (bytes > capacity_) {
    const int64_t capacity = std::max(bytes, 2 * capacity_);
    ASSIGN_OR_RETURN(Buffer larger,
                     device_.Allocate(capacity, MemoryUse::kSparse));
    if (device_.asynchronous()) outgrown_.push_back(std::move(buffer_));
    buffer_ = std::move(larger);
    capacity_ = capacity;
  }
  return buffer_.get();
}

}  // namespace lockstep::ops
