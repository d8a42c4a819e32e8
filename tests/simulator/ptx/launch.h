#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_LAUNCH_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_LAUNCH_H_

#include <driver_types.h>
#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/simulator/ptx/kernel.h"

namespace lockstep::simulator {

// Memory that kernels may use.
struct Allocation {
  static constexpr int kPinnedHost = -1;

  bool Holds(uint64_t first, uint64_t count) const {
    return first - address < size && count <= size - (first - address);
  }

  uint64_t address = 0;
  uint64_t size = 0;
  std::byte* data = nullptr;  // Where the bytes really are.
  int gpu = kPinnedHost;
};

// By address.
using Allocations = std::map<uint64_t, Allocation>;

// The allocation that starts at or last before `address`, or null.
inline const Allocation* AllocationBelow(const Allocations& allocations,
                                         uint64_t address) {
  const auto above = allocations.upper_bound(address);
  return above == allocations.begin() ? nullptr : &std::prev(above)->second;
}

struct KernelLaunch {
  const Kernel* kernel = nullptr;
  int gpu = 0;
  dim3 blocks;
  dim3 threads;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
  std::vector<uint64_t> variables;  // Addresses, in the module's order.
};

struct KernelFault {
  cudaError_t code = cudaErrorLaunchFailure;
  std::string description;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_LAUNCH_H_
