#ifndef LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_H_
#define LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "models/checkpoint/weight_source.h"

namespace lockstep {

class Checkpoint : public WeightSource {
 public:
  // For a config that ties `head` to `embedding`. As in transformers, either
  // tensor may stand for both, and if both are stored and differ they are not
  // tied after all: then this returns false.
  virtual absl::StatusOr<bool> Tie(const std::string& embedding,
                                   const std::string& head) = 0;
};

// Opens `folder`'s model.safetensors, or the shards that its
// model.safetensors.index.json lists. Only their headers are read.
absl::StatusOr<std::unique_ptr<Checkpoint>> OpenSafetensors(
    const std::filesystem::path& folder);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CHECKPOINT_SAFETENSORS_H_
