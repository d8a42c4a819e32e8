// The runtime's functions for stream capture and graphs.

#include "tests/simulator/runtime/runtime.h"

namespace lockstep::simulator {
namespace {

cudaError_t EndCapture(Runtime& runtime, Stream& origin, cudaGraph_t* graph) {
  const std::shared_ptr<Capture> capture = origin.capture;
  if (capture == nullptr) return cudaErrorIllegalState;
  if (capture->origin != &origin) {
    return Invalidate(*capture, cudaErrorStreamCaptureUnmatched);
  }
  if (capture->mode != cudaStreamCaptureModeRelaxed &&
      capture->thread != std::this_thread::get_id()) {
    return Invalidate(*capture, cudaErrorStreamCaptureWrongThread);
  }
  const bool joined = origin.captured_before.size() == capture->tasks.size();
  Graph recorded = {.tasks = std::exchange(capture->tasks, {}),
                    .gpu = origin.gpu.index};
  capture->ended = true;
  for (int gpu = 0; gpu < runtime.gpu_count(); ++gpu) {
    for (const std::shared_ptr<Stream>& stream : runtime.gpu(gpu).streams) {
      if (stream->capture != capture) continue;
      stream->capture = nullptr;
      stream->captured_before.clear();
    }
  }
  RETURN_IF_CUDA_ERROR(Give(graph, nullptr));
  if (capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  if (!joined) return cudaErrorStreamCaptureUnjoined;
  *graph = runtime.graphs().Add(std::make_shared<Graph>(std::move(recorded)));
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle,
                                   cudaStreamCaptureMode mode) {
  return CallOnStream(handle, [&](Runtime&, const auto& stream) {
    if (mode > cudaStreamCaptureModeRelaxed) return cudaErrorInvalidValue;
    if (stream == stream->gpu.legacy_stream) {
      return cudaErrorStreamCaptureUnsupported;
    }
    if (stream->capture != nullptr) return cudaErrorIllegalState;
    stream->capture = std::make_shared<Capture>(
        Capture{.origin = stream.get(), .mode = mode});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    return EndCapture(runtime, *stream, graph);
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle,
                                  cudaStreamCaptureStatus* status) {
  return CallOnStream(handle, [&](Runtime&, const auto& stream) {
    if (stream->capture == nullptr) {
      return Give(status, cudaStreamCaptureStatusNone);
    }
    return Give(status, stream->capture->invalidated
                            ? cudaStreamCaptureStatusInvalidated
                            : cudaStreamCaptureStatusActive);
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Call([&](Runtime&) {
    if (mode == nullptr || *mode > cudaStreamCaptureModeRelaxed) {
      return cudaErrorInvalidValue;
    }
    std::swap(*mode, ThisThread().capture_mode);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 // NOLINTNEXTLINE(google-runtime-int)
                                 unsigned long long flags) {
  return CallOnGpu([&](Runtime& runtime) {
    if (flags != 0) return cudaErrorNotSupported;
    const std::shared_ptr<Graph> found = runtime.graphs().Find(graph);
    if (found == nullptr || executable == nullptr) return cudaErrorInvalidValue;
    *executable = runtime.executables().Add(std::make_shared<Graph>(*found));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    const std::shared_ptr<Graph> graph = runtime.executables().Find(executable);
    if (graph == nullptr) return cudaErrorInvalidValue;
    if (graph->gpu != stream->gpu.index) return cudaErrorNotSupported;
    if (stream->capture != nullptr) {
      return Invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported);
    }
    // Launches of one executable graph never overlap.
    Follow(*stream, graph->last_launch);
    for (const Task& task : graph->tasks) {
      RETURN_IF_CUDA_ERROR(runtime.Issue(stream, task));
    }
    graph->last_launch = Marker::EndOf(stream);
    return cudaSuccess;
  });
}

// After a fault these two fail but still let go, as libraries wait for that.
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Call([&](Runtime& runtime) {
    if (!runtime.graphs().Remove(graph)) return cudaErrorInvalidValue;
    return runtime.current_gpu().error;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Call([&](Runtime& runtime) {
    if (!runtime.executables().Remove(executable)) return cudaErrorInvalidValue;
    return runtime.current_gpu().error;
  });
}

}  // extern "C"
}  // namespace lockstep::simulator
