#ifndef LOCKSTEP_WORKER_MEMORY_PLAN_H_
#define LOCKSTEP_WORKER_MEMORY_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/machine.h"
#include "worker/engine_options.h"

namespace lockstep {

// What a model takes on this machine.
struct Footprint {
  struct Sizes {
    int64_t weight_bytes = 0;
    int64_t bytes_per_page = 0;
    int64_t activation_bytes = 0;  // With the operators' scratch memory.
  };

  Sizes own;
  Sizes all_ranks;  // More than `unsharded` where KV heads are duplicated.
  Sizes unsharded;
  std::vector<Sizes> each_rank;
  int max_positions = 0;
};

struct MemoryPlan {
  int context_length = 0;
  int64_t pages = 0;  // Enough for at least one whole context.
};

// Sizes the KV cache and the context, or says which flag to change. The result
// depends on the machine's total memory and not on what is free, so all ranks
// reach the same one. The context does not depend on the number of ranks.
absl::StatusOr<MemoryPlan> PlanMemory(const EngineOptions& options,
                                      const Footprint& footprint,
                                      const MemoryBudget& memory);

// The same for a rank that has a GPU to itself, with `memory`. The pool takes
// what is free, so ranks may differ in it. The context depends on the GPU's
// total memory and the fullest rank, so ranks on equal GPUs agree on it.
absl::StatusOr<MemoryPlan> PlanGpuMemory(const EngineOptions& options,
                                         const Footprint& footprint,
                                         const MemoryBudget& memory);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_MEMORY_PLAN_H_
