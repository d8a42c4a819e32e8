#include "ops/native/cuda/cuda_stream.h"

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/native/cuda/runtime_calls.h"

namespace lockstep::ops::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(const CudaStream& stream, cudaEvent_t event)
      : stream_(stream), event_(event) {}
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override {
    LogFailedRelease(LOCKSTEP_CUDA_CALL(cudaEventDestroy, event_));
  }

  absl::Status Record() override {
    ASSIGN_OR_RETURN(cudaStream_t stream, stream_.Use());
    return LOCKSTEP_CUDA_CALL(cudaEventRecord, event_, stream);
  }

  absl::StatusOr<bool> Reached() override {
    const cudaError_t result = cudaEventQuery(event_);
    if (result == cudaErrorNotReady) return false;
    RETURN_IF_ERROR(ToStatus(result, "cudaEventQuery"));
    return true;
  }

  absl::Status Wait() override {
    return LOCKSTEP_CUDA_CALL(cudaEventSynchronize, event_);
  }

 private:
  const CudaStream& stream_;
  cudaEvent_t event_;
};

class CudaGraph final : public Graph {
 public:
  CudaGraph(const CudaStream& stream, cudaGraphExec_t graph)
      : stream_(stream), graph_(graph) {}
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  // This does not wait: a launch that is under way is freed when it ends.
  ~CudaGraph() override {
    LogFailedRelease(LOCKSTEP_CUDA_CALL(cudaGraphExecDestroy, graph_));
  }

  absl::Status Launch() override {
    ASSIGN_OR_RETURN(cudaStream_t stream, stream_.Use());
    return LOCKSTEP_CUDA_CALL(cudaGraphLaunch, graph_, stream);
  }

 private:
  const CudaStream& stream_;
  cudaGraphExec_t graph_;
};

struct RecordingDeleter {
  void operator()(cudaGraph_t graph) const {
    LogFailedRelease(LOCKSTEP_CUDA_CALL(cudaGraphDestroy, graph));
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> CudaStream::Create(Device& device,
                                                           int gpu) {
  RETURN_IF_ERROR(UseGpu(gpu));
  cudaStream_t stream = nullptr;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaStreamCreateWithFlags, &stream,
                                     cudaStreamNonBlocking));
  return std::unique_ptr<Stream>(
      new CudaStream(device, gpu, stream, /*owned=*/true));
}

std::unique_ptr<Stream> CudaStream::Borrow(Device& device, int gpu,
                                           cudaStream_t stream) {
  return std::unique_ptr<Stream>(
      new CudaStream(device, gpu, stream, /*owned=*/false));
}

CudaStream::~CudaStream() {
  if (owned_) LogFailedRelease(LOCKSTEP_CUDA_CALL(cudaStreamDestroy, stream_));
}

absl::StatusOr<cudaStream_t> CudaStream::Use() const {
  RETURN_IF_ERROR(UseGpu(gpu_));
  return stream_;
}

absl::Status CudaStream::Copy(void* to, const void* from,
                              const Geometry& on_device, size_t bytes,
                              cudaMemcpyKind direction) {
  CHECK(on_device.IsDenseFrom(0) &&
        on_device.bytes() == static_cast<int64_t>(bytes));
  if (bytes == 0) return absl::OkStatus();
  RETURN_IF_ERROR(UseGpu(gpu_));
  return LOCKSTEP_CUDA_CALL(cudaMemcpyAsync, to, from, bytes, direction,
                            stream_);
}

absl::Status CudaStream::CopyToDevice(std::span<const std::byte> from,
                                      const View& to) {
  return Copy(to.bytes(), from.data(), to.geometry(), from.size(),
              cudaMemcpyHostToDevice);
}

absl::Status CudaStream::CopyToHost(const ConstView& from,
                                    std::span<std::byte> to) {
  return Copy(to.data(), from.bytes(), from.geometry(), to.size(),
              cudaMemcpyDeviceToHost);
}

absl::Status CudaStream::Synchronize() {
  // A default stream is that of the thread's device.
  RETURN_IF_ERROR(UseGpu(gpu_));
  return LOCKSTEP_CUDA_CALL(cudaStreamSynchronize, stream_);
}

absl::StatusOr<std::unique_ptr<Event>> CudaStream::NewEvent() {
  RETURN_IF_ERROR(UseGpu(gpu_));
  cudaEvent_t event = nullptr;
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaEventCreateWithFlags, &event,
                                     cudaEventDisableTiming));
  return std::make_unique<CudaEvent>(*this, event);
}

absl::StatusOr<std::unique_ptr<Graph>> CudaStream::Capture(
    absl::FunctionRef<absl::Status()> issue) {
  RETURN_IF_ERROR(UseGpu(gpu_));
  // In the global mode, a call on one of NCCL's threads could spoil it.
  RETURN_IF_ERROR(LOCKSTEP_CUDA_CALL(cudaStreamBeginCapture, stream_,
                                     cudaStreamCaptureModeThreadLocal));
  absl::Status status = issue();
  cudaGraph_t recorded = nullptr;
  status.Update(LOCKSTEP_CUDA_CALL(cudaStreamEndCapture, stream_, &recorded));
  const std::unique_ptr<CUgraph_st, RecordingDeleter> recording(recorded);
  RETURN_IF_ERROR(status);

  cudaGraphExec_t graph = nullptr;
  RETURN_IF_ERROR(
      LOCKSTEP_CUDA_CALL(cudaGraphInstantiate, &graph, recording.get(), 0));
  return std::make_unique<CudaGraph>(*this, graph);
}

}  // namespace lockstep::ops::cuda
