#ifndef LOCKSTEP_TESTS_SIMULATOR_RUNTIME_STREAM_H_
#define LOCKSTEP_TESTS_SIMULATOR_RUNTIME_STREAM_H_

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/simulator/stream_work.h"

namespace lockstep::simulator {

using Clock = std::chrono::steady_clock;

struct Stream;

struct Gpu {
  int index = 0;
  cudaError_t error = cudaSuccess;  // It stays, and no more work runs.
  std::string fault;
  // Also those that were destroyed with work pending.
  std::vector<std::shared_ptr<Stream>> streams;
  std::shared_ptr<Stream> legacy_stream;
};

// The GPU whose work this thread is running, or null.
Gpu* RunningGpu();

struct Task {
  std::shared_ptr<StreamWork> work;
  // Others may wait for it, so it must run even if this process never asks.
  bool has_peers = false;
};

// A task that is done after one call of `action`.
template <typename Action>
Task Once(Action action) {
  return {std::make_shared<StreamWork>([action = std::move(action)] {
    action();
    return true;
  })};
}

// Work is recorded in the order of its calls, which keeps all dependencies.
struct Capture {
  std::vector<Task> tasks;
  const Stream* origin = nullptr;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread = std::this_thread::get_id();
  bool invalidated = false;
  bool ended = false;
};

// A queue that runs only as far as somebody insists.
struct Stream {
  bool idle() const { return done == issued; }
  void Push(Task task);
  // Runs the first `count` tasks ever issued, or up to one that is not ready.
  // Says whether they are done.
  bool Advance(uint64_t count);

  Gpu& gpu;
  bool blocking = false;  // Whether it is ordered with the legacy stream.
  std::deque<Task> queue;
  // These count tasks from the first.
  uint64_t issued = 0;
  uint64_t done = 0;
  uint64_t polled = 0;
  uint64_t owed_to_peers = 0;

  std::shared_ptr<Capture> capture;
  std::set<int> captured_before;  // The capture's tasks that new ones follow.
};

// A place in a stream. One without a stream has been reached.
struct Marker {
  static Marker EndOf(const std::shared_ptr<Stream>& stream) {
    return {stream, stream->issued};
  }

  bool reached() const { return stream == nullptr || stream->done >= count; }
  bool Advance() const { return reached() || stream->Advance(count); }
  // Runs only what an earlier poll has asked about, so the first one fails.
  cudaError_t Poll() const;

  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

// Makes later work of `stream` wait for `marker`.
void Follow(Stream& stream, const Marker& marker);

struct Event {
  int gpu = 0;
  bool timed = false;
  // Of the last record.
  Marker marker;
  std::shared_ptr<Clock::time_point> time;
  std::shared_ptr<Capture> capture;
  std::set<int> captured_before;
};

struct Graph {
  std::vector<Task> tasks;
  int gpu = 0;
  Marker last_launch;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_RUNTIME_STREAM_H_
