#ifndef LOCKSTEP_MODELS_LAYERS_POSITIONS_H_
#define LOCKSTEP_MODELS_LAYERS_POSITIONS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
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
  class Angles {
   public:
    Angles(const RopeConfig& rope, const char* buffer, BuildContext& context);

    absl::StatusOr<ops::ConstView> Compute(const Step& step) const;

   private:
    float amplitude_;
    const ops::ConstView* frequencies_;
    const ActivationBuffer* buffer_;
  };

  Angles angles_;
  std::optional<Angles> sliding_angles_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_POSITIONS_H_
