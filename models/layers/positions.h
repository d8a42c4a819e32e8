#ifndef LOCKSTEP_MODELS_LAYERS_POSITIONS_H_
#define LOCKSTEP_MODELS_LAYERS_POSITIONS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "models/layers/norm.h"
#include "models/text_config.h"

namespace lockstep::layers {

// Tells a TextModel's layers where each token stands: it computes the RoPE
// angles once a step, for all of them.
class RotaryPositions {
 public:
  RotaryPositions(const TextConfig& config, BuildContext& context);

  absl::Status Apply(Step& step, Hidden& hidden) const;

 private:
  float amplitude_;
  const ops::ConstView* frequencies_;
  const ActivationBuffer* angles_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_POSITIONS_H_
