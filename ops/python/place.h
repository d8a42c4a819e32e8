#ifndef LOCKSTEP_OPS_PYTHON_PLACE_H_
#define LOCKSTEP_OPS_PYTHON_PLACE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ops/device.h"

namespace lockstep::ops::python {

// The CPU, or one GPU.
struct Place {
  // From "cpu", "cuda" or "cuda:N".
  static absl::StatusOr<Place> Named(std::string_view name);

  std::string ToString() const;
  absl::StatusOr<Device*> Find() const { return FindDevice(Name(type), gpu); }
  bool on_gpu() const { return type == DeviceType::kCuda; }
  bool operator==(const Place&) const = default;

  DeviceType type = DeviceType::kCpu;
  int gpu = 0;
};

// The caller's cudaStream_t on the GPU at `place`, where 0 is the legacy
// default stream. It has scratch memory of its own, and lives as long as this
// thread.
absl::StatusOr<Stream*> BorrowStream(Place place, uintptr_t stream);

// Work on a GPU makes it the thread's device. PyTorch would then put new
// tensors there, so this puts the thread's own back.
class KeptGpu {
 public:
  explicit KeptGpu(Place place);
  KeptGpu(const KeptGpu&) = delete;
  KeptGpu& operator=(const KeptGpu&) = delete;
  ~KeptGpu();

 private:
  int previous_ = -1;
};

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_PLACE_H_
