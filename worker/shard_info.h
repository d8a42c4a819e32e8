#ifndef LOCKSTEP_WORKER_SHARD_INFO_H_
#define LOCKSTEP_WORKER_SHARD_INFO_H_

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "models/model_folder.h"
#include "worker/scheduler.h"
#include "worker/shard_layout.h"

// What a shard tells the engine's clients, and its scheduler.
namespace lockstep {

absl::StatusOr<EngineInfo> DescribeShard(const ModelFolder& folder,
                                         const ShardLayout& layout);

SchedulerLimits LimitsOfShard(const TextConfig& config,
                              const ShardLayout& layout, const EngineInfo& info,
                              const ParameterSet& weights);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SHARD_INFO_H_
