// The runtime's functions that allocate, copy and set memory.

#include <algorithm>
#include <cstring>

#include "tests/simulator/runtime/runtime.h"

namespace lockstep::simulator {
namespace {

cudaError_t Allocate(Runtime& runtime, int gpu, size_t bytes, void** out) {
  RETURN_IF_CUDA_ERROR(runtime.AllowUnsafeCall());
  RETURN_IF_CUDA_ERROR(Give(out, nullptr));
  if (bytes == 0) return cudaSuccess;
  if (gpu != Allocation::kPinnedHost &&
      (bytes > runtime.gpu_bytes() ||
       runtime.memory().UsedBytes(gpu) > runtime.gpu_bytes() - bytes)) {
    return cudaErrorMemoryAllocation;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *out = reinterpret_cast<void*>(runtime.memory().Allocate(gpu, bytes));
  return *out == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

// Waits for the GPU first, since its work may still use the memory.
cudaError_t Free(Runtime& runtime, void* address, bool pinned) {
  RETURN_IF_CUDA_ERROR(runtime.AllowUnsafeCall());
  if (address == nullptr) return cudaSuccess;
  const auto find = [&]() -> const Allocation* {
    const Allocation* const found = runtime.memory().Find(address);
    const bool fits = found != nullptr &&
                      found->address == reinterpret_cast<uint64_t>(address) &&
                      (found->gpu == Allocation::kPinnedHost) == pinned;
    return fits ? found : nullptr;
  };
  if (find() == nullptr) return cudaErrorInvalidValue;
  RETURN_IF_CUDA_ERROR(runtime.Synchronize(pinned ? runtime.current_gpu()
                                                  : runtime.gpu(find()->gpu)));
  // Another thread may have freed it during the wait.
  if (find() == nullptr) return cudaErrorInvalidValue;
  runtime.memory().Free(*find());
  return cudaSuccess;
}

// One side of a copy: `height` rows of `width` bytes.
class Area {
 public:
  Area(const DeviceMemory& memory, const void* start, size_t pitch,
       size_t width, size_t height)
      : memory_(memory),
        start_(start),
        pitch_(pitch),
        width_(width),
        height_(height),
        on_device_(memory.IsDeviceAddress(start)),
        pageable_(!on_device_ && memory.Find(start) == nullptr) {}

  bool empty() const { return width_ == 0 || height_ == 0; }
  bool on_device() const { return on_device_; }
  bool pageable() const { return pageable_; }

  cudaError_t Check() const {
    if (pitch_ < width_) return cudaErrorInvalidPitchValue;
    return Data() == nullptr ? cudaErrorInvalidValue : cudaSuccess;
  }

  void CopyFrom(const Area& source) const {
    std::byte* const to = DataOrFault();
    const std::byte* const from = source.DataOrFault();
    if (to == nullptr || from == nullptr) return;
    for (size_t row = 0; row < height_; ++row) {
      std::memmove(to + row * pitch_, from + row * source.pitch_, width_);
    }
  }

  void Fill(int value) const {
    std::byte* const to = DataOrFault();
    for (size_t row = 0; to != nullptr && row < height_; ++row) {
      std::memset(to + row * pitch_, value, width_);
    }
  }

 private:
  std::byte* Data() const {
    if (pageable_) return static_cast<std::byte*>(const_cast<void*>(start_));
    return memory_.DataOf(start_, (height_ - 1) * pitch_ + width_);
  }

  std::byte* DataOrFault() const {
    std::byte* const data = Data();
    if (data == nullptr) {
      Runtime::Fail(*RunningGpu(), cudaErrorIllegalAddress,
                    "a copy or fill uses memory that has been freed");
    }
    return data;
  }

  const DeviceMemory& memory_;
  const void* start_;
  size_t pitch_;
  size_t width_;
  size_t height_;
  bool on_device_;
  bool pageable_;
};

cudaError_t CheckCopy(const Area& to, const Area& from, cudaMemcpyKind kind) {
  if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  RETURN_IF_CUDA_ERROR(to.Check());
  RETURN_IF_CUDA_ERROR(from.Check());
  const bool to_device =
      kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device =
      kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  return kind == cudaMemcpyDefault || (to.on_device() == to_device &&
                                       from.on_device() == from_device)
             ? cudaSuccess
             : cudaErrorInvalidValue;
}

// Returns as early as the manual allows. From pageable memory to a device that
// is once the bytes are staged, and between devices it is at once.
cudaError_t CopySynchronously(Runtime& runtime,
                              const std::shared_ptr<Stream>& stream, void* to,
                              const void* from, size_t bytes,
                              cudaMemcpyKind kind) {
  const DeviceMemory& memory = runtime.memory();
  const Area target(memory, to, bytes, bytes, 1);
  const Area source(memory, from, bytes, bytes, 1);
  RETURN_IF_CUDA_ERROR(runtime.AllowUnsafeCall());
  if (target.empty()) return cudaSuccess;
  RETURN_IF_CUDA_ERROR(CheckCopy(target, source, kind));
  if (source.pageable() && target.on_device()) {
    RETURN_IF_CUDA_ERROR(runtime.Issue(stream, Once([] {})));
    RETURN_IF_CUDA_ERROR(runtime.Wait(Marker::EndOf(stream)));
    const auto* const first = static_cast<const std::byte*>(from);
    return runtime.Issue(
        stream, Once([&memory, target, bytes,
                      staged = std::vector(first, first + bytes)] {
          target.CopyFrom(Area(memory, staged.data(), bytes, bytes, 1));
        }));
  }
  RETURN_IF_CUDA_ERROR(
      runtime.Issue(stream, Once([=] { target.CopyFrom(source); })));
  if (source.on_device() && target.on_device()) return cudaSuccess;
  return runtime.Wait(Marker::EndOf(stream));
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return CallOnGpu([&](Runtime& runtime) {
    return Allocate(runtime, ThisThread().gpu, bytes, address);
  });
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return CallOnGpu([&](Runtime& runtime) {
    return Allocate(runtime, Allocation::kPinnedHost, bytes, address);
  });
}

// With unified addresses, all pinned memory is portable and mapped.
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  return CallOnGpu([&](Runtime& runtime) {
    if ((flags & ~(cudaHostAllocPortable | cudaHostAllocMapped)) != 0) {
      return cudaErrorNotSupported;
    }
    return Allocate(runtime, Allocation::kPinnedHost, bytes, address);
  });
}

cudaError_t cudaFree(void* address) {
  return CallOnGpu([&](Runtime& runtime) {
    return Free(runtime, address, /*pinned=*/false);
  });
}

cudaError_t cudaFreeHost(void* address) {
  return CallOnGpu([&](Runtime& runtime) {
    return Free(runtime, address, /*pinned=*/true);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return CallOnGpu([&](Runtime& runtime) {
    const uint64_t used = runtime.memory().UsedBytes(ThisThread().gpu);
    RETURN_IF_CUDA_ERROR(Give(total, runtime.gpu_bytes()));
    return Give(free, *total - std::min(used, runtime.gpu_bytes()));
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from,
                              size_t from_pitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t handle) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    const Area target(runtime.memory(), to, to_pitch, width, height);
    const Area source(runtime.memory(), from, from_pitch, width, height);
    if (target.empty()) return cudaSuccess;
    RETURN_IF_CUDA_ERROR(CheckCopy(target, source, kind));
    return runtime.Issue(stream, Once([=] { target.CopyFrom(source); }));
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t handle) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, handle);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                       cudaMemcpyKind kind) {
  return CallOnStream(
      cudaStreamLegacy, [&](Runtime& runtime, const auto& stream) {
        return CopySynchronously(runtime, stream, to, from, bytes, kind);
      });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width,
                              size_t height, cudaStream_t handle) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    const Area target(runtime.memory(), to, pitch, width, height);
    if (target.empty()) return cudaSuccess;
    if (!target.on_device()) return cudaErrorInvalidValue;
    RETURN_IF_CUDA_ERROR(target.Check());
    return runtime.Issue(stream, Once([=] { target.Fill(value); }));
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes,
                            cudaStream_t handle) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, handle);
}

// In spite of its name, it does not wait.
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, cudaStreamLegacy);
}

}  // extern "C"
}  // namespace lockstep::simulator
