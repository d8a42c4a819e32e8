#include "ops/native/cpu/cpu_device.h"

#include <sys/mman.h>

#include <memory>
#include <string>

#include "core/status_macros.h"
#include "ops/collectives/host_communicator.h"
#include "ops/native/cpu/cpu_stream.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

class HostDevice final : public Device {
 public:
  DeviceType type() const override { return DeviceType::kCpu; }

  std::string kind() const override {
    return absl::StrFormat("cpu/%s", cpu::Kernels().isa);
  }

  bool asynchronous() const override { return false; }

  absl::StatusOr<MemoryBudget> Memory() const override {
    return UsableMemory();
  }

  absl::StatusOr<Buffer> Allocate(int64_t bytes, MemoryUse use) override {
    if (bytes == 0) return Buffer();
    void* const memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "the system refused %d MB of memory", bytes / 1'000'000);
    }
    // Only advice: a kernel without huge pages refuses both.
    madvise(memory, bytes,
            use == MemoryUse::kDense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return Buffer(static_cast<std::byte*>(memory),
                  [bytes](std::byte* data) { munmap(data, bytes); });
  }

  absl::StatusOr<Buffer> AllocateHost(int64_t bytes) override {
    return Allocate(bytes, MemoryUse::kSparse);
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream(int threads) override {
    return std::make_unique<cpu::CpuStream>(threads);
  }

  absl::StatusOr<std::shared_ptr<Communicator>> FormGroup(
      const std::shared_ptr<HostCommunicator>& host,
      const DeviceGroupSpec& /*spec*/) override {
    return host;
  }
};

[[maybe_unused]] const bool kCpuRegistered =
    RegisterDevices(DeviceType::kCpu, [](int /*gpu*/) { return CpuDevice(); });

}  // namespace

absl::StatusOr<Device*> CpuDevice() {
  RETURN_IF_ERROR(cpu::SelectedKernels().status());
  static auto& device = *new HostDevice;
  return &device;
}

}  // namespace lockstep::ops
