#ifndef LOCKSTEP_MODELS_CHECKPOINT_RANDOM_WEIGHTS_H_
#define LOCKSTEP_MODELS_CHECKPOINT_RANDOM_WEIGHTS_H_

#include <memory>

#include "models/checkpoint/weight_source.h"

namespace lockstep {

// Weights of any shape, for benchmarks. A value depends only on the tensor's
// name and its index, so every shard and every run sees the same model.
std::unique_ptr<WeightSource> NewRandomWeights(ops::DType dtype);

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_CHECKPOINT_RANDOM_WEIGHTS_H_
