// The runtime's functions for streams and events.

#include "tests/simulator/runtime/runtime.h"

namespace lockstep::simulator {
namespace {

// Gives the place that the host waits for, if it may ask about `stream` now.
cudaError_t EndForHost(Runtime& runtime, const std::shared_ptr<Stream>& stream,
                       Marker& end) {
  if (stream->capture != nullptr) {
    return Invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported);
  }
  RETURN_IF_CUDA_ERROR(Runtime::AllowUseOf(*stream));
  RETURN_IF_CUDA_ERROR(runtime.AllowUnsafeCall());
  end = Marker::EndOf(stream);
  return cudaSuccess;
}

cudaError_t EndForHost(Runtime& runtime, cudaEvent_t handle, Marker& end) {
  const std::shared_ptr<Event> event = runtime.events().Find(handle);
  if (event == nullptr) return cudaErrorInvalidResourceHandle;
  if (event->capture != nullptr) {
    return Invalidate(*event->capture, cudaErrorCapturedEvent);
  }
  RETURN_IF_CUDA_ERROR(runtime.AllowUnsafeCall());
  end = event->marker;
  return cudaSuccess;
}

cudaError_t Record(Runtime& runtime, const std::shared_ptr<Stream>& stream,
                   Event& event) {
  if (event.gpu != stream->gpu.index) return cudaErrorInvalidResourceHandle;
  if (stream->capture == nullptr) {
    const auto time = std::make_shared<Clock::time_point>();
    RETURN_IF_CUDA_ERROR(
        runtime.Issue(stream, Once([time] { *time = Clock::now(); })));
    event.marker = Marker::EndOf(stream);
    event.time = time;
  } else if (stream->capture->invalidated) {
    return cudaErrorStreamCaptureInvalidated;
  }
  event.capture = stream->capture;
  event.captured_before = stream->captured_before;
  return cudaSuccess;
}

// A wait for an event of a capture draws the stream into that capture.
cudaError_t WaitFor(const Event& event, Stream& stream) {
  RETURN_IF_CUDA_ERROR(Runtime::AllowUseOf(stream));
  if (event.capture == nullptr) {
    if (stream.capture != nullptr && event.marker.stream != nullptr) {
      return Invalidate(*stream.capture, cudaErrorStreamCaptureIsolation);
    }
    Follow(stream, event.marker);
    return cudaSuccess;
  }
  if (event.capture->ended) return cudaErrorCapturedEvent;
  if (&stream == stream.gpu.legacy_stream.get()) {
    return Invalidate(*event.capture, cudaErrorStreamCaptureImplicit);
  }
  if (stream.capture != nullptr && stream.capture != event.capture) {
    return Invalidate(*stream.capture, cudaErrorStreamCaptureMerge);
  }
  stream.capture = event.capture;
  stream.captured_before.insert(event.captured_before.begin(),
                                event.captured_before.end());
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return CallOnGpu([&](Runtime& runtime) {
    if (handle == nullptr || flags > cudaStreamNonBlocking) {
      return cudaErrorInvalidValue;
    }
    *handle = runtime.streams().Add(Runtime::NewStream(
        runtime.current_gpu(), /*blocking=*/flags == cudaStreamDefault));
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* handle) {
  return cudaStreamCreateWithFlags(handle, cudaStreamDefault);
}

// Work that is pending stays so, until something waits for it.
cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    if (!runtime.streams().Remove(handle))
      return cudaErrorInvalidResourceHandle;
    if (stream->capture != nullptr) {
      std::exchange(stream->capture, nullptr)->invalidated = true;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return CallOnStream(handle, [](Runtime& runtime, const auto& stream) {
    Marker end;
    RETURN_IF_CUDA_ERROR(EndForHost(runtime, stream, end));
    return runtime.Wait(end);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return CallOnStream(handle, [](Runtime& runtime, const auto& stream) {
    Marker end;
    RETURN_IF_CUDA_ERROR(EndForHost(runtime, stream, end));
    return end.Poll();
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event,
                                unsigned flags) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    if (flags != cudaEventWaitDefault) return cudaErrorNotSupported;
    const std::shared_ptr<Event> found = runtime.events().Find(event);
    if (found == nullptr) return cudaErrorInvalidResourceHandle;
    return WaitFor(*found, *stream);
  });
}

// cudaEventBlockingSync asks for what every wait here does: it sleeps.
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return CallOnGpu([&](Runtime& runtime) {
    if (event == nullptr) return cudaErrorInvalidValue;
    if ((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) != 0) {
      return cudaErrorNotSupported;
    }
    *event = runtime.events().Add(std::make_shared<Event>(
        Event{.gpu = ThisThread().gpu,
              .timed = (flags & cudaEventDisableTiming) == 0}));
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return CallOnGpu([&](Runtime& runtime) {
    return runtime.events().Remove(event) ? cudaSuccess
                                          : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return CallOnStream(handle, [&](Runtime& runtime, const auto& stream) {
    const std::shared_ptr<Event> found = runtime.events().Find(event);
    if (found == nullptr) return cudaErrorInvalidResourceHandle;
    return Record(runtime, stream, *found);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return CallOnGpu([&](Runtime& runtime) {
    Marker end;
    RETURN_IF_CUDA_ERROR(EndForHost(runtime, event, end));
    return runtime.Wait(end);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return CallOnGpu([&](Runtime& runtime) {
    Marker end;
    RETURN_IF_CUDA_ERROR(EndForHost(runtime, event, end));
    return end.Poll();
  });
}

// It is the time that the host took to simulate the work between them.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start,
                                 cudaEvent_t end) {
  return CallOnGpu([&](Runtime& runtime) {
    const std::shared_ptr<Event> first = runtime.events().Find(start);
    const std::shared_ptr<Event> last = runtime.events().Find(end);
    for (const Event* const event : {first.get(), last.get()}) {
      if (event == nullptr || !event->timed || event->time == nullptr ||
          event->capture != nullptr) {
        return cudaErrorInvalidResourceHandle;
      }
    }
    if (!first->marker.reached() || !last->marker.reached()) {
      return cudaErrorNotReady;
    }
    const std::chrono::duration<float, std::milli> elapsed =
        *last->time - *first->time;
    return Give(milliseconds, elapsed.count());
  });
}

}  // extern "C"
}  // namespace lockstep::simulator
