#ifndef LOCKSTEP_WORKER_HOST_BUFFER_H_
#define LOCKSTEP_WORKER_HOST_BUFFER_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "ops/device.h"

namespace lockstep {

// Host memory that a stream copies from or to without waiting. It only grows.
template <typename T>
class HostBuffer {
 public:
  // The contents are not kept.
  absl::Status Resize(ops::Device& device, int64_t size) {
    if (size > capacity_) {
      const int64_t capacity = std::max(size, 2 * capacity_);
      ASSIGN_OR_RETURN(blocks_.emplace_back(),
                       device.AllocateHost(capacity * sizeof(T)));
      capacity_ = capacity;
    }
    values_ = size == 0
                  ? std::span<T>()
                  : std::span(reinterpret_cast<T*>(blocks_.back().get()), size);
    return absl::OkStatus();
  }

  std::span<T> values() const { return values_; }

 private:
  // The outgrown ones stay: freeing pinned memory waits for the device, with no
  // deadline.
  std::vector<ops::Buffer> blocks_;
  int64_t capacity_ = 0;
  std::span<T> values_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_HOST_BUFFER_H_
