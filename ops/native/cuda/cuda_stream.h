#ifndef LOCKSTEP_OPS_NATIVE_CUDA_CUDA_STREAM_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_CUDA_STREAM_H_

#include <cuda_runtime_api.h>

#include <memory>

#include "ops/device.h"
#include "ops/stream.h"

namespace lockstep::ops::cuda {

class CudaStream final : public Stream {
 public:
  // `gpu` is the index of `device`.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(Device& device,
                                                        int gpu);
  // For a `stream` that its owner keeps alive while this is used.
  static std::unique_ptr<Stream> Borrow(Device& device, int gpu,
                                        cudaStream_t stream);

  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  absl::Status CopyToDevice(std::span<const std::byte> from,
                            const View& to) override;
  absl::Status CopyToHost(const ConstView& from,
                          std::span<std::byte> to) override;
  absl::Status Synchronize() override;
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override;
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      absl::FunctionRef<absl::Status()> issue) override;

  // The runtime's stream, once its GPU is the calling thread's device.
  absl::StatusOr<cudaStream_t> Use() const;

  // For calls whose Handle brings none.
  Workspace& workspace() { return workspace_; }

 private:
  CudaStream(Device& device, int gpu, cudaStream_t stream, bool owned)
      : gpu_(gpu), owned_(owned), stream_(stream), workspace_(device) {}

  absl::Status Copy(void* to, const void* from, const Geometry& on_device,
                    size_t bytes, cudaMemcpyKind direction);

  const int gpu_;
  const bool owned_;
  cudaStream_t stream_;
  Workspace workspace_;
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_CUDA_STREAM_H_
