#ifndef LOCKSTEP_MODELS_HUB_MODEL_FILES_H_
#define LOCKSTEP_MODELS_HUB_MODEL_FILES_H_

namespace lockstep {

// Which of a model's files must be on this machine.
enum class ModelFiles { kAll, kWithoutWeights };

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_HUB_MODEL_FILES_H_
