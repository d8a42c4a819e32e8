#include "ops/device.h"

#include <algorithm>

#include "core/status_macros.h"
#include "ops/native/cpu/cpu_device.h"

namespace lockstep::ops {

absl::StatusOr<Device*> FindDevice(std::string_view name) {
  if (name == "auto" || name == "cpu") return CpuDevice();
  if (name == "cuda") {
    return absl::FailedPreconditionError(
        "this build has no CUDA support; use --device cpu");
  }
  return Invalid("unknown device \"%s\"; use auto, cpu or cuda", name);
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
    ASSIGN_OR_RETURN(buffer_, device_.Allocate(capacity, MemoryUse::kSparse));
    capacity_ = capacity;
  }
  return buffer_.get();
}

}  // namespace lockstep::ops
