#include "ops/python/place.h"

#include <map>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/status_macros.h"

#ifdef LOCKSTEP_HAS_CUDA
#include "ops/native/cuda/cuda_stream.h"
#include "ops/native/cuda/runtime.h"
#endif

namespace lockstep::ops::python {

absl::StatusOr<Place> Place::Named(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cpu") return Place{};
  int gpu = 0;
  if (name == "cuda" ||
      (name.starts_with(kPrefix) &&
       absl::SimpleAtoi(std::string(name.substr(kPrefix.size())), &gpu) &&
       gpu >= 0)) {
    return Place{DeviceType::kCuda, gpu};
  }
  return Invalid("unknown device \"%s\"; use cpu, cuda or cuda:N", name);
}

std::string Place::ToString() const {
  return on_gpu() ? absl::StrFormat("cuda:%d", gpu) : "cpu";
}

#ifdef LOCKSTEP_HAS_CUDA

absl::StatusOr<Stream*> BorrowStream(Place place, uintptr_t stream) {
  thread_local std::map<std::pair<int, uintptr_t>, std::unique_ptr<Stream>>
      streams;
  std::unique_ptr<Stream>& borrowed = streams[{place.gpu, stream}];
  if (borrowed == nullptr) {
    ASSIGN_OR_RETURN(Device* const device, place.Find());
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python has it.
    auto* const handle = reinterpret_cast<cudaStream_t>(stream);
    borrowed = cuda::CudaStream::Borrow(*device, place.gpu, handle);
  }
  return borrowed.get();
}

KeptGpu::KeptGpu(Place place) {
  if (place.on_gpu())
    LOCKSTEP_CUDA_CALL(cudaGetDevice, &previous_).IgnoreError();
}

KeptGpu::~KeptGpu() {
  if (previous_ >= 0) cuda::LogFailedRelease(cuda::UseGpu(previous_));
}

#else

absl::StatusOr<Stream*> BorrowStream(Place place, uintptr_t /*stream*/) {
  return place.Find().status();
}

KeptGpu::KeptGpu(Place /*place*/) {}

KeptGpu::~KeptGpu() = default;

#endif

}  // namespace lockstep::ops::python
