// Finds the GPUs, and gives each its Device.

#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "core/status_macros.h"
#include "ops/device.h"
#include "ops/layouts.h"
#include "ops/native/cuda/cuda_stream.h"
#include "ops/native/cuda/kernels/attention.h"
#include "ops/native/cuda/nccl_communicator.h"
#include "ops/native/cuda/nccl_connection.h"
#include "ops/native/cuda/nccl_library.h"
#include "ops/native/cuda/runtime.h"

namespace lockstep::ops::cuda {
namespace {

// The kernels use Ampere's instructions.
constexpr int kLeastMajorCapability = 8;

class CudaDevice final : public Device {
 public:
  CudaDevice(int gpu, const cudaDeviceProp& properties)
      : gpu_(gpu),
        kind_(absl::StrFormat("cuda/sm_%d%d", properties.major,
                              properties.minor)) {}

  DeviceType type() const override { return DeviceType::kCuda; }
  std::string kind() const override { return kind_; }
  bool asynchronous() const override { return true; }

  absl::StatusOr<MemoryBudget> Memory() const override {
    RETURN_IF_ERROR(UseGpu(gpu_));
    size_t free = 0;
    size_t total = 0;
    RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaMemGetInfo, &free, &total));
    return MemoryBudget{.total_bytes = static_cast<int64_t>(total),
                        .available_bytes = static_cast<int64_t>(free)};
  }

  int64_t ScratchBytes(const AttentionBounds& bounds) const override {
    return MostAttentionScratchBytes(
        bounds.sequences, bounds.query_heads,
        static_cast<int>(RoundUp(bounds.head_dim, kPanelWidth)),
        static_cast<int>(DivideRoundingUp(bounds.positions, kPageTokens)));
  }

  absl::StatusOr<Buffer> Allocate(int64_t bytes, MemoryUse /*use*/) override {
    if (bytes == 0) return Buffer();
    RETURN_IF_ERROR(UseGpu(gpu_));
    void* memory = nullptr;
    const absl::Status status = LOCKSTEP_CUDA_CALL(cudaMalloc, &memory, bytes);
    if (absl::IsResourceExhausted(status)) return OutOfMemory(bytes);
    RETURN_IF_ERROR(status);
    return Buffer(static_cast<std::byte*>(memory), [](std::byte* data) {
      LogFailedRelease(LOCKSTEP_CUDA_CALL(cudaFree, data));
    });
  }

  absl::StatusOr<Buffer> AllocateHost(int64_t bytes) override {
    if (bytes == 0) return Buffer();
    RETURN_IF_ERROR(UseGpu(gpu_));
    void* memory = nullptr;
    RETURN_IF_ERROR(WithContext(
        LOCKSTEP_CUDA_CALL(cudaMallocHost, &memory, bytes),
        absl::StrFormat("cannot pin %d bytes of host memory", bytes)));
    return Buffer(static_cast<std::byte*>(memory), [](std::byte* data) {
      LogFailedRelease(LOCKSTEP_CUDA_CALL(cudaFreeHost, data));
    });
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream(int /*threads*/) override {
    return CudaStream::Create(*this, gpu_);
  }

  absl::Status CheckGroupSupport() const override {
    return NcclLibrary::Open().status();
  }

  absl::StatusOr<std::string> NewGroupId() override {
    RETURN_IF_ERROR(UseGpu(gpu_));
    return NcclConnection::NewId();
  }

  absl::StatusOr<std::shared_ptr<Communicator>> FormGroup(
      const std::shared_ptr<HostCommunicator>& host,
      const DeviceGroupSpec& spec) override {
    return FormNcclGroup(*this, gpu_, host, spec);
  }

 private:
  absl::Status OutOfMemory(int64_t bytes) const {
    ASSIGN_OR_RETURN(const MemoryBudget memory, Memory());
    return Error(absl::StatusCode::kResourceExhausted,
                 "GPU %d is out of memory: %d MB were needed, and %d MB of "
                 "its %d MB are free",
                 gpu_, DivideRoundingUp(bytes, 1'000'000),
                 memory.available_bytes / 1'000'000,
                 memory.total_bytes / 1'000'000);
  }

  const int gpu_;
  const std::string kind_;
};

absl::StatusOr<int> CountGpus() {
  constexpr auto kAbsent = absl::StatusCode::kFailedPrecondition;
  int driver = 0;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaDriverGetVersion, &driver));
  if (driver == 0) return Error(kAbsent, "no NVIDIA driver is installed");

  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  const absl::Status status = ToStatus(result, "cudaGetDeviceCount");
  if (result == cudaErrorInsufficientDriver) {
    return Error(kAbsent,
                 "the NVIDIA driver supports CUDA %d.%d, and this build needs "
                 "%d",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (result == cudaErrorNoDevice) return Error(kAbsent, "no GPU is visible");
  RETURN_IF_ERROR(status);
  return count;
}

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(int gpu) {
  ASSIGN_OR_RETURN(const int count, CountGpus());
  if (gpu >= count) {
    return Error(absl::StatusCode::kOutOfRange,
                 "there is no GPU %d, since only %d %s visible", gpu, count,
                 count == 1 ? "is" : "are");
  }
  cudaDeviceProp properties = {};
  RETURN_IF_ERROR(
      LOCKSTEP_CUDA_CALL(cudaGetDeviceProperties, &properties, gpu));
  if (properties.major < kLeastMajorCapability) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "GPU %d (%s) has compute capability %d.%d, and %d.0 is needed",
                 gpu, properties.name, properties.major, properties.minor,
                 kLeastMajorCapability);
  }
  return std::make_unique<CudaDevice>(gpu, properties);
}

absl::StatusOr<Device*> FindGpu(int gpu) {
  static std::mutex mutex;
  static auto& devices = *new std::map<int, std::unique_ptr<Device>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Device>& device = devices[gpu];
  if (device == nullptr) {
    ASSIGN_OR_RETURN(device, OpenGpu(gpu));
  }
  return device.get();
}

[[maybe_unused]] const bool kGpusRegistered =
    RegisterDevices(DeviceType::kCuda, FindGpu);

}  // namespace
}  // namespace lockstep::ops::cuda
