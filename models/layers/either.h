#ifndef LOCKSTEP_MODELS_LAYERS_EITHER_H_
#define LOCKSTEP_MODELS_LAYERS_EITHER_H_

#include <variant>

#include "absl/status/status.h"
#include "models/layers/step.h"

namespace lockstep::layers {

// A block that is a `First` in the layers for which `IsFirst(config, layer)`
// holds, and a `Second` in the others.
template <auto IsFirst, typename First, typename Second>
class Either {
 public:
  Either(const auto& config, int layer, BuildContext& context)
      : block_(IsFirst(config, layer)
                   ? Block(std::in_place_index<0>, config, layer, context)
                   : Block(std::in_place_index<1>, config, layer, context)) {}

  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const {
    return std::visit(
        [&](const auto& block) { return block.Forward(step, x, out); }, block_);
  }

 private:
  using Block = std::variant<First, Second>;

  Block block_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_EITHER_H_
