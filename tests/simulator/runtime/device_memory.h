#ifndef LOCKSTEP_TESTS_SIMULATOR_RUNTIME_DEVICE_MEMORY_H_
#define LOCKSTEP_TESTS_SIMULATOR_RUNTIME_DEVICE_MEMORY_H_

#include <cstddef>
#include <cstdint>

#include "tests/simulator/ptx/launch.h"

namespace lockstep::simulator {

// The memory of all GPUs, and pinned host memory. New bytes are 0xFF.
//
// Device addresses lie in pages that the host cannot touch, far apart, and are
// never given out twice. The bytes themselves are elsewhere.
class DeviceMemory {
 public:
  // The address, or 0 if the host has no room. `gpu` may be kPinnedHost.
  uint64_t Allocate(int gpu, uint64_t bytes);
  void Free(const Allocation& allocation);

  // The live allocation that holds the byte at `address`, or null.
  const Allocation* Find(const void* address) const;
  // Where a range within one live allocation really is, or null.
  std::byte* DataOf(const void* address, size_t bytes) const;
  // Whether it is, was or will be an address in some GPU.
  bool IsDeviceAddress(const void* address) const;

  uint64_t UsedBytes(int gpu) const;
  const Allocations& allocations() const { return allocations_; }

 private:
  uint64_t NewDeviceAddress(uint64_t bytes);

  Allocations allocations_;
  uint64_t first_address_ = 0;
  uint64_t next_address_ = 0;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_RUNTIME_DEVICE_MEMORY_H_
