#include "tests/simulator/runtime/stream.h"

#include <algorithm>
#include <utility>

namespace lockstep::simulator {
namespace {

thread_local Gpu* running_gpu = nullptr;

}  // namespace

Gpu* RunningGpu() { return running_gpu; }

void Stream::Push(Task task) {
  ++issued;
  if (task.has_peers) owed_to_peers = issued;
  queue.push_back(std::move(task));
}

bool Stream::Advance(uint64_t count) {
  Gpu* const outer = std::exchange(running_gpu, &gpu);
  while (done < count) {
    const bool finished = gpu.error != cudaSuccess || (*queue.front().work)();
    if (!finished && gpu.error == cudaSuccess) break;
    queue.pop_front();
    ++done;
  }
  running_gpu = outer;
  return done >= count;
}

cudaError_t Marker::Poll() const {
  if (stream == nullptr) return cudaSuccess;
  stream->Advance(std::min(count, stream->polled));
  stream->polled = std::max(count, stream->polled);
  if (stream->gpu.error != cudaSuccess) return stream->gpu.error;
  return reached() ? cudaSuccess : cudaErrorNotReady;
}

void Follow(Stream& stream, const Marker& marker) {
  if (marker.reached() || marker.stream.get() == &stream) return;
  stream.Push(
      {std::make_shared<StreamWork>([marker] { return marker.Advance(); })});
}

}  // namespace lockstep::simulator
