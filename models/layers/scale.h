#ifndef LOCKSTEP_MODELS_LAYERS_SCALE_H_
#define LOCKSTEP_MODELS_LAYERS_SCALE_H_

#include "absl/status/status.h"
#include "models/layers/step.h"
#include "ops/base/scale.h"

namespace lockstep::layers {

// Costs nothing in the many models whose factor is 1.
inline absl::Status ScaleBy(const Step& step, float factor,
                            const ops::View& x) {
  if (factor == 1) return absl::OkStatus();
  return ops::Scale::Call(step.handle, {}, x, factor);
}

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_SCALE_H_
