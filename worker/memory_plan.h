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
    int64_t bytes_per_slot = 0;
    int64_t fixed_cache_bytes = 0;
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
  // 0 for a model without recurrent state. Else one for each running request,
  // and at least one more for snapshots.
  int64_t state_slots = 0;
};

// --max-running, or a lower power of two if the requests' recurrent state would
// take more than its share of `memory`. It does not depend on what is free.
int AffordableRunning(const EngineOptions& options, const Footprint& footprint,
                      const MemoryBudget& memory, bool on_gpu);

// Sizes the KV cache, the state slots and the context, or says which flag to
// change. The result depends on the machine's total memory and not on what is
// free, so all ranks reach the same one. The context does not depend on the
// number of ranks.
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
