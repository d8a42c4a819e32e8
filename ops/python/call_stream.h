#ifndef LOCKSTEP_OPS_PYTHON_CALL_STREAM_H_
#define LOCKSTEP_OPS_PYTHON_CALL_STREAM_H_

#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "ops/handle.h"
#include "ops/python/errors.h"
#include "ops/python/place.h"

namespace lockstep::ops::python {

// Python's `CpuStream`: threads that calls compute on. Calls take turns.
struct SharedCpuStream {
  explicit SharedCpuStream(nb::handle count);

  const int threads;
  std::mutex mutex;
  const std::unique_ptr<Stream> stream;
};

// A call's keyword `stream`: None, a CpuStream or a cudaStream_t.
class CallStream {
 public:
  explicit CallStream(nb::handle stream);

  uintptr_t cuda_stream() const { return cuda_stream_; }

  // Runs `call` for tensors at `place`, without the GIL, and raises its error.
  void Run(Place place,
           absl::FunctionRef<absl::Status(const Handle&)> call) const;

 private:
  absl::Status Issue(Place place,
                     absl::FunctionRef<absl::Status(const Handle&)> call) const;

  SharedCpuStream* cpu_stream_ = nullptr;
  uintptr_t cuda_stream_ = 0;
};

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_CALL_STREAM_H_
