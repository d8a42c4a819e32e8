#ifndef LOCKSTEP_WORKER_FOOTPRINT_H_
#define LOCKSTEP_WORKER_FOOTPRINT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "models/model_folder.h"
#include "worker/memory_plan.h"

namespace lockstep {

// The type that --kv-cache-dtype `name` gives the keys and values of `model`.
ops::DType CacheDType(const std::string& name, const Model& model);

// A shard that is checked against its checkpoint, and holds no memory yet.
absl::StatusOr<std::unique_ptr<Model>> Outline(const ModelFolder& folder,
                                               const Placement& placement);

// What the ranks of the group that `own` is part of take.
absl::StatusOr<Footprint> Measure(const ModelFolder& folder,
                                  const Placement& own, ops::DType cache_dtype);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_FOOTPRINT_H_
