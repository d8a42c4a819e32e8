#include "models/cache_set.h"

#include <utility>

#include "core/status_macros.h"

namespace lockstep {
namespace {

// The system's huge pages are read faster, but commit 2 MiB of a layer at once.
// From this size of a layer's page on, that is at most 32 pages ahead of use.
constexpr int64_t kLargePageBytes = 64 << 10;

}  // namespace

const ops::Tensor& CacheAllocator::Declare(Shape shape) {
  entries_.push_back({.shape = std::move(shape)});
  return entries_.back().tensor;
}

int64_t CacheAllocator::Bytes(const CacheConfig& config,
                              ops::DeviceType device) const {
  int64_t bytes = 0;
  for (const Entry& entry : entries_) {
    bytes += entry.shape(config, device).bytes();
  }
  return bytes;
}

absl::Status CacheAllocator::Reset(ops::Device& device,
                                   const CacheConfig& config) {
  for (Entry& entry : entries_) {
    entry.tensor = {};
    const auto bytes_of = [&](int64_t pages) {
      return entry.shape({pages, config.dtype}, device.type()).bytes();
    };
    const bool large = bytes_of(1) - bytes_of(0) >= kLargePageBytes;
    ASSIGN_OR_RETURN(
        entry.tensor,
        ops::Tensor::Allocate(
            device, entry.shape(config, device.type()),
            large ? ops::MemoryUse::kDense : ops::MemoryUse::kSparse));
  }
  return absl::OkStatus();
}

CacheBytes CacheSet::Bytes(ops::DType dtype, ops::DeviceType device) const {
  const auto with = [&](int64_t pages, int64_t slots) {
    int64_t bytes = 0;
    for (const auto& allocator : allocators_) {
      bytes += allocator->Bytes({pages, dtype, slots}, device);
    }
    return bytes;
  };
  const int64_t fixed = with(0, 0);
  return {with(1, 0) - fixed, with(0, 1) - fixed, fixed};
}

absl::Status CacheSet::Reset(ops::Device& device, const CacheConfig& config) {
  for (const auto& allocator : allocators_) {
    RETURN_IF_ERROR(allocator->Reset(device, config));
  }
  return absl::OkStatus();
}

}  // namespace lockstep
