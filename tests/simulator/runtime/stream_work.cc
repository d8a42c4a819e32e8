// What the other stand-ins and the tests may ask of the runtime's state.

#include "tests/simulator/stream_work.h"

#include <utility>

#include "tests/simulator/inspection.h"
#include "tests/simulator/runtime/runtime.h"

namespace lockstep::simulator {

cudaError_t Enqueue(cudaStream_t stream, StreamWork work) {
  return CallOnStream(stream, [&](Runtime& runtime, const auto& found) {
    return runtime.Issue(found,
                         {.work = std::make_shared<StreamWork>(std::move(work)),
                          .has_peers = true});
  });
}

std::byte* HostAddressOf(const void* device_address, size_t bytes) {
  Runtime& runtime = Runtime::Get();
  const std::lock_guard lock(runtime.mutex());
  return runtime.memory().DataOf(device_address, bytes);
}

void Fault(const std::string& reason) {
  Runtime& runtime = Runtime::Get();
  const std::lock_guard lock(runtime.mutex());
  Runtime::Fail(RunningGpu() != nullptr ? *RunningGpu() : runtime.current_gpu(),
                cudaErrorLaunchFailure, reason);
}

std::string TakeFault() {
  Runtime& runtime = Runtime::Get();
  const std::lock_guard lock(runtime.mutex());
  Gpu& gpu = runtime.current_gpu();
  if (gpu.error == cudaSuccess) return {};
  runtime.Synchronize(gpu);
  ThisThread().last_error = gpu.error = cudaSuccess;
  return std::exchange(gpu.fault, {});
}

}  // namespace lockstep::simulator
