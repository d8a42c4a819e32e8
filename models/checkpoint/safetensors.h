#ifndef LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_H_
#define LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_H_

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "models/checkpoint/weight_source.h"

namespace lockstep {

// Opens `folder`'s model.safetensors, or the shards that its
// model.safetensors.index.json lists. Only their headers are read.
absl::StatusOr<std::unique_ptr<WeightSource>> OpenSafetensors(
    const std::filesystem::path& folder);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_H_
