#ifndef LOCKSTEP_MODELS_LAYERS_STEP_H_
#define LOCKSTEP_MODELS_LAYERS_STEP_H_

#include "models/model.h"

namespace lockstep::layers {

// What each layer sees of the running step.
struct Step : ForwardInput {
  ops::ConstView rope_angles;          // Absent in a model without RoPE.
  ops::ConstView sliding_rope_angles;  // Absent unless those layers differ.
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_STEP_H_
