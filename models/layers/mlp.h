#ifndef LOCKSTEP_MODELS_LAYERS_MLP_H_
#define LOCKSTEP_MODELS_LAYERS_MLP_H_

#include <optional>

#include "absl/status/status.h"
#include "models/layers/linear.h"
#include "models/layers/output_linear.h"
#include "models/text_config.h"

namespace lockstep::layers {

// down(f(first(x)) * multiplier(x)), or down(f(first(x))) without a multiplier.
struct MlpSpec {
  LinearSpec first;
  std::optional<LinearSpec> multiplier;
  LinearSpec down;
};

// Llama's MLP: mlp.{gate,up,down}_proj.
MlpSpec GatedMlpSpec(const TextConfig& config, int layer);

// A rank activates its own share of the wide layer.
class Mlp {
 public:
  Mlp(const TextConfig& config, const MlpSpec& spec, BuildContext& context);

  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  ops::ActivationKind activation_;
  bool gated_;
  ops::Partition wide_columns_;
  ops::Range own_columns_;
  Linear widen_;
  OutputLinear down_;
  const ActivationBuffer* projected_;
};

// The MLP that `Spec(config, layer)` describes, constructed as TextDecoderLayer
// expects.
template <auto Spec = GatedMlpSpec>
class DenseMlp : public Mlp {
 public:
  DenseMlp(const auto& config, int layer, BuildContext& context)
      : Mlp(config, Spec(config, layer), context) {}
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_MLP_H_
