#include "ops/python/call_stream.h"

#include <limits>

#include "core/status_macros.h"
#include "ops/python/arguments.h"
#include "ops/python/gil.h"

namespace lockstep::ops::python {
namespace {

constexpr int kMostThreads = 1024;

}  // namespace

SharedCpuStream::SharedCpuStream(nb::handle count)
    : threads(static_cast<int>(ReadInteger(count, "threads", 1, kMostThreads))),
      stream(ValueOrRaise(ValueOrRaise(Place{}.Find())->NewStream(threads))) {}

CallStream::CallStream(nb::handle stream) {
  if (stream.is_none()) return;
  if (nb::isinstance<SharedCpuStream>(stream)) {
    cpu_stream_ = nb::cast<SharedCpuStream*>(stream);
  } else if (PyIndex_Check(stream.ptr()) != 0) {
    cuda_stream_ =
        ReadInteger(stream, "stream", 0, std::numeric_limits<int64_t>::max());
  } else {
    RaiseWrongType(
        "stream", "a CpuStream, a cudaStream_t as an integer, or None", stream);
  }
}

void CallStream::Run(
    Place place, absl::FunctionRef<absl::Status(const Handle&)> call) const {
  RaiseIfError(WithoutGil([&] { return Issue(place, call); }));
}

absl::Status CallStream::Issue(
    Place place, absl::FunctionRef<absl::Status(const Handle&)> call) const {
  if (place.on_gpu() ? cpu_stream_ != nullptr : cuda_stream_ != 0) {
    return Invalid("`stream` is for the wrong device: the tensors are on %s",
                   place.ToString());
  }
  if (place.on_gpu()) {
    const KeptGpu kept(place);
    ASSIGN_OR_RETURN(Stream* const stream, BorrowStream(place, cuda_stream_));
    return call({.stream = stream});
  }
  if (cpu_stream_ == nullptr) return call({});
  const std::lock_guard lock(cpu_stream_->mutex);
  return call({.stream = cpu_stream_->stream.get()});
}

}  // namespace lockstep::ops::python
