#ifndef LOCKSTEP_WORKER_SHARDING_PLAN_H_
#define LOCKSTEP_WORKER_SHARDING_PLAN_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/dtype.h"
#include "ops/partition.h"
#include "worker/engine_options.h"

namespace lockstep {

// What the ranks of a model would hold on CPUs.
struct ShardingPlan {
  struct Share {
    ops::Range query_heads;
    ops::Range kv_heads;
    int64_t weight_bytes = 0;
    int64_t kv_bytes_per_token = 0;
    int64_t state_bytes_per_request = 0;
  };

  std::string model_type;
  int num_layers = 0;
  int max_positions = 0;
  std::string weights;  // Such as "int4 weights".
  ops::DType cache_dtype = ops::DType::kF16;
  std::vector<Share> ranks;
  Share all;
};

// Reads `config_file` alone, and allocates no weights. Of `options` it takes
// the weights' format and the KV cache's type.
absl::StatusOr<ShardingPlan> PlanSharding(
    const std::filesystem::path& config_file, const EngineOptions& options,
    int ranks);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SHARDING_PLAN_H_
