#ifndef LOCKSTEP_WORKER_SHARD_LAYOUT_H_
#define LOCKSTEP_WORKER_SHARD_LAYOUT_H_

#include "absl/status/statusor.h"
#include "models/model_folder.h"
#include "worker/engine_options.h"
#include "worker/memory_plan.h"

namespace lockstep {

// The sizes that a rank loads its shard with.
struct ShardLayout {
  EngineOptions options;  // With no limit left to its default.
  Placement placement;
  CacheConfig cache;
  Footprint::Sizes all_ranks;
};

// 0 for a model that takes none.
inline int ImageTokens(const TextConfig& config) {
  return config.image_format ? config.image_format->tokens : 0;
}

// Fits the limits, the context and the cache to the device's memory, or says
// which flag to change. Rank 0 logs the outcome.
absl::StatusOr<ShardLayout> LayOutShard(const EngineOptions& given,
                                        const ModelFolder& folder,
                                        ops::Device& device, int rank,
                                        int size);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SHARD_LAYOUT_H_
