#ifndef LOCKSTEP_CORE_MACHINE_H_
#define LOCKSTEP_CORE_MACHINE_H_

#include <cstdint>
#include <filesystem>

namespace lockstep {

// What this process may use of the machine, within its affinity mask and the
// limits of its cgroup (v1 or v2) and that cgroup's ancestors. `root` stands
// for "/" when /proc and /sys are read.

// At least 1. Hardware threads of one core count once: the kernels saturate a
// core with one thread.
int UsableCores(const std::filesystem::path& root = "/");

struct MemoryBudget {
  int64_t total_bytes = 0;      // The same from one call to the next.
  int64_t available_bytes = 0;  // Counts the page cache as free.
};
MemoryBudget UsableMemory(const std::filesystem::path& root = "/");

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_MACHINE_H_
