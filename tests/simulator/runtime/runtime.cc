#include "tests/simulator/runtime/runtime.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace lockstep::simulator {
namespace {

// How long work that peers wait for is held back, in case the host wrongly
// counts on it having run.
constexpr auto kPeersDelay = std::chrono::milliseconds(2);
constexpr auto kRetryDelay = std::chrono::microseconds(50);

int Setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);
  if (text == nullptr) return otherwise;
  const char* const end = text + std::string_view(text).size();
  int value = -1;
  if (std::from_chars(text, end, value).ptr != end || value < 0) {
    Complain(std::string(name) + " is not a count");
    std::abort();
  }
  return value;
}

}  // namespace

ThreadState& ThisThread() {
  thread_local ThreadState state;
  return state;
}

void Complain(const std::string& text) {
  std::fprintf(stderr, "simulated GPU: %s\n", text.c_str());
}

Runtime& Runtime::Get() {
  static auto& runtime = *new Runtime;
  return runtime;
}

Runtime::Runtime()
    : gpus_(Setting("LOCKSTEP_SIMULATED_GPUS", 8)),
      gpu_bytes_(Setting("LOCKSTEP_SIMULATED_GPU_MB", 1000) * 1'000'000ULL) {
  for (int index = 0; index < gpu_count(); ++index) {
    gpus_[index].index = index;
    gpus_[index].legacy_stream = NewStream(gpus_[index], /*blocking=*/true);
  }
}

std::shared_ptr<Stream> Runtime::NewStream(Gpu& gpu, bool blocking) {
  std::erase_if(gpu.streams, [](const std::shared_ptr<Stream>& stream) {
    return stream.use_count() == 1 && stream->idle();
  });
  return gpu.streams.emplace_back(
      std::make_shared<Stream>(Stream{.gpu = gpu, .blocking = blocking}));
}

std::shared_ptr<Stream> Runtime::FindStream(cudaStream_t handle) {
  Gpu& gpu = current_gpu();
  if (handle == nullptr || handle == cudaStreamLegacy) return gpu.legacy_stream;
  if (handle != cudaStreamPerThread) return streams_.Find(handle);
  auto& stream = thread_streams_[{std::this_thread::get_id(), gpu.index}];
  if (stream == nullptr) stream = NewStream(gpu, /*blocking=*/true);
  return stream;
}

cudaError_t Runtime::AllowUseOf(const Stream& stream) {
  if (&stream != stream.gpu.legacy_stream.get()) return cudaSuccess;
  for (const std::shared_ptr<Stream>& other : stream.gpu.streams) {
    if (other->blocking && other->capture != nullptr) {
      return Invalidate(*other->capture, cudaErrorStreamCaptureImplicit);
    }
  }
  return cudaSuccess;
}

cudaError_t Runtime::Issue(const std::shared_ptr<Stream>& stream, Task task) {
  if (stream->capture != nullptr) {
    if (stream->capture->invalidated) return cudaErrorStreamCaptureInvalidated;
    stream->captured_before.insert(stream->capture->tasks.size());
    stream->capture->tasks.push_back(std::move(task));
    return cudaSuccess;
  }
  RETURN_IF_CUDA_ERROR(AllowUseOf(*stream));
  const Gpu& gpu = stream->gpu;
  if (stream == gpu.legacy_stream) {
    for (const std::shared_ptr<Stream>& other : gpu.streams) {
      if (other->blocking) Follow(*stream, Marker::EndOf(other));
    }
  } else if (stream->blocking) {
    Follow(*stream, Marker::EndOf(gpu.legacy_stream));
  }
  if (task.has_peers) StartServingPeers();
  stream->Push(std::move(task));
  return cudaSuccess;
}

cudaError_t Runtime::Wait(const Marker& marker) {
  while (!marker.Advance()) {
    mutex_.unlock();
    std::this_thread::sleep_for(kRetryDelay);
    mutex_.lock();
  }
  return marker.stream == nullptr ? cudaSuccess : marker.stream->gpu.error;
}

cudaError_t Runtime::Synchronize(Gpu& gpu) {
  std::vector<Marker> ends;
  // The newest first, which shows up work that misses a wait for older work.
  for (size_t i = gpu.streams.size(); i-- > 0;) {
    ends.push_back(Marker::EndOf(gpu.streams[i]));
  }
  for (const Marker& end : ends) Wait(end);
  return gpu.error;
}

cudaError_t Runtime::AllowUnsafeCall() {
  const cudaStreamCaptureMode own_mode = ThisThread().capture_mode;
  if (own_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (const Gpu& gpu : gpus_) {
    for (const std::shared_ptr<Stream>& stream : gpu.streams) {
      Capture* const capture = stream->capture.get();
      if (capture == nullptr) continue;
      if (capture->thread == std::this_thread::get_id()
              ? capture->mode != cudaStreamCaptureModeRelaxed
              : capture->mode == cudaStreamCaptureModeGlobal &&
                    own_mode == cudaStreamCaptureModeGlobal) {
        return Invalidate(*capture, cudaErrorStreamCaptureUnsupported);
      }
    }
  }
  return cudaSuccess;
}

void Runtime::Fail(Gpu& gpu, cudaError_t error, const std::string& cause) {
  if (gpu.error != cudaSuccess) return;
  gpu.error = error;
  gpu.fault = cause;
  Complain(cause);
}

void Runtime::StartServingPeers() {
  if (std::exchange(serving_peers_, true)) return;
  std::thread([this] { ServePeers(); }).detach();
  // Work must not run while the statics that it uses are destroyed. A child of
  // fork() has no such thread, and may have inherited the lock as taken.
  static const pid_t kOwner = getpid();
  std::atexit([] {
    if (getpid() != kOwner) return;
    const std::lock_guard lock(Get().mutex_);
    Get().exiting_ = true;
  });
}

void Runtime::ServePeers() {
  std::vector<Marker> due;
  while (true) {
    std::this_thread::sleep_for(kPeersDelay);
    const std::lock_guard lock(mutex_);
    if (exiting_) return;
    for (const Marker& marker : due) marker.Advance();
    due.clear();
    for (const Gpu& gpu : gpus_) {
      for (const std::shared_ptr<Stream>& stream : gpu.streams) {
        const Marker owed = {stream, stream->owed_to_peers};
        if (!owed.reached()) due.push_back(owed);
      }
    }
  }
}

}  // namespace lockstep::simulator
