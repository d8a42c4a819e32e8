#ifndef LOCKSTEP_MODELS_STAGING_BUFFERS_H_
#define LOCKSTEP_MODELS_STAGING_BUFFERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "ops/device.h"

namespace lockstep {

// Pinned host memory on its way to a device. Two buffers take turns, so that
// one is filled while the other is copied. Synchronize the stream before this
// is destroyed.
class StagingBuffers {
 public:
  StagingBuffers(ops::Device& device, ops::Stream& stream)
      : device_(device), stream_(stream) {}

  // Memory to fill. Issue the work that reads it before the next call.
  absl::StatusOr<std::span<std::byte>> Next(int64_t bytes);

 private:
  struct Turn {
    ops::Buffer memory;
    int64_t capacity = 0;
    std::unique_ptr<ops::Event> read;
  };

  ops::Device& device_;
  ops::Stream& stream_;
  std::array<Turn, 2> turns_;
  size_t current_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_STAGING_BUFFERS_H_
