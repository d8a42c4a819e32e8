#ifndef LOCKSTEP_TESTS_SIMULATOR_RUNTIME_RUNTIME_H_
#define LOCKSTEP_TESTS_SIMULATOR_RUNTIME_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/simulator/runtime/device_memory.h"
#include "tests/simulator/runtime/handles.h"
#include "tests/simulator/runtime/stream.h"

// Returns from the enclosing function if `expr` is not cudaSuccess.
#define RETURN_IF_CUDA_ERROR(expr)                                        \
  do {                                                                    \
    if (const cudaError_t cuda_error = (expr); cuda_error != cudaSuccess) \
      return cuda_error;                                                  \
  } while (false)

namespace lockstep::simulator {

// The simulated GPU has the limits of sm_86, the tightest of those supported.
inline constexpr int kMostThreadsPerBlock = 1024;
inline constexpr dim3 kLargestBlock = {1024, 1024, 64};
inline constexpr dim3 kLargestGrid = {0x7FFFFFFF, 65535, 65535};
inline constexpr uint32_t kSharedBytesWithoutOptIn = 48 << 10;
inline constexpr uint32_t kMostSharedBytes = 99 << 10;

struct ThreadState {
  int gpu = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
};

ThreadState& ThisThread();

// Prints a line to standard error.
void Complain(const std::string& text);

// The state behind the runtime's functions. One lock guards all of it, and is
// held while work runs. Only Wait() and Synchronize() let go of it.
class Runtime {
 public:
  static Runtime& Get();

  // Recursive, since work calls HostAddressOf() and Fault().
  std::recursive_mutex& mutex() { return mutex_; }

  int gpu_count() const { return gpus_.size(); }
  uint64_t gpu_bytes() const { return gpu_bytes_; }
  Gpu& gpu(int index) { return gpus_[index]; }
  Gpu& current_gpu() { return gpus_[ThisThread().gpu]; }
  DeviceMemory& memory() { return memory_; }
  Handles<cudaStream_t, Stream>& streams() { return streams_; }
  Handles<cudaEvent_t, Event>& events() { return events_; }
  Handles<cudaGraph_t, Graph>& graphs() { return graphs_; }
  Handles<cudaGraphExec_t, Graph>& executables() { return executables_; }

  static std::shared_ptr<Stream> NewStream(Gpu& gpu, bool blocking);
  // Also knows the default streams. Null for a bad handle.
  std::shared_ptr<Stream> FindStream(cudaStream_t handle);

  // Queues a task, or records it if the stream is being captured.
  cudaError_t Issue(const std::shared_ptr<Stream>& stream, Task task);

  // These give the GPU's error.
  cudaError_t Wait(const Marker& marker);
  cudaError_t Synchronize(Gpu& gpu);

  // For calls that a graph could not replay, such as cudaMalloc(). Where a
  // capture forbids them, it is spoiled.
  cudaError_t AllowUnsafeCall();
  // Likewise for a use of the legacy stream, which waits for blocking ones.
  static cudaError_t AllowUseOf(const Stream& stream);

  static void Fail(Gpu& gpu, cudaError_t error, const std::string& cause);

 private:
  Runtime();

  void StartServingPeers();
  void ServePeers();

  std::recursive_mutex mutex_;
  std::deque<Gpu> gpus_;
  uint64_t gpu_bytes_;
  DeviceMemory memory_;
  Handles<cudaStream_t, Stream> streams_;
  Handles<cudaEvent_t, Event> events_;
  Handles<cudaGraph_t, Graph> graphs_;
  Handles<cudaGraphExec_t, Graph> executables_;
  std::map<std::pair<std::thread::id, int>, std::shared_ptr<Stream>>
      thread_streams_;
  bool serving_peers_ = false;
  bool exiting_ = false;
};

// Runs the body of a runtime function, and notes its error for the thread.
template <typename Body>
cudaError_t Call(Body body) {
  Runtime& runtime = Runtime::Get();
  const std::lock_guard lock(runtime.mutex());
  const cudaError_t result =
      runtime.gpu_count() == 0 ? cudaErrorNoDevice : body(runtime);
  if (result != cudaSuccess && result != cudaErrorNotReady) {
    ThisThread().last_error = result;
  }
  return result;
}

// The same for a function that fails once the thread's GPU has faulted.
template <typename Body>
cudaError_t CallOnGpu(Body body) {
  return Call([&](Runtime& runtime) -> cudaError_t {
    RETURN_IF_CUDA_ERROR(runtime.current_gpu().error);
    return body(runtime);
  });
}

// The same for one that takes a stream.
template <typename Body>
cudaError_t CallOnStream(cudaStream_t handle, Body body) {
  return CallOnGpu([&](Runtime& runtime) -> cudaError_t {
    const std::shared_ptr<Stream> stream = runtime.FindStream(handle);
    if (stream == nullptr) return cudaErrorInvalidResourceHandle;
    RETURN_IF_CUDA_ERROR(stream->gpu.error);
    return body(runtime, stream);
  });
}

// Gives a result through a pointer that the caller passed.
template <typename T, typename Value>
cudaError_t Give(T* out, const Value& value) {
  if (out == nullptr) return cudaErrorInvalidValue;
  *out = value;
  return cudaSuccess;
}

// Spoils a capture, and gives the error of the call that did it.
inline cudaError_t Invalidate(Capture& capture, cudaError_t error) {
  capture.invalidated = true;
  return error;
}

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_RUNTIME_RUNTIME_H_
