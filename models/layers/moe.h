#ifndef LOCKSTEP_MODELS_LAYERS_MOE_H_
#define LOCKSTEP_MODELS_LAYERS_MOE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "models/layers/either.h"
#include "models/layers/linear.h"
#include "models/layers/mlp.h"
#include "models/layers/moe_config.h"
#include "models/text_config.h"
#include "ops/base/experts.h"

namespace lockstep::layers {

// A mixture of gated MLPs: the router mlp.gate, mlp.experts, and perhaps
// mlp.shared_expert, which is weighted by sigmoid(mlp.shared_expert_gate).
//
// Every rank routes every token, and holds some outputs of every expert. Ranks
// gather the wide activations, combine their own columns of the experts'
// results, and gather those. With fast numerics each multiplies only its own
// wide columns, and one all-reduce adds the combinations.
class Moe {
 public:
  // `config` has a MoeConfig named `moe`.
  Moe(const auto& config, int layer, BuildContext& context)
      : Moe(config, config.moe, config.names.InLayer(layer, "mlp"), context) {}

  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  // Where the tokens of a step go.
  struct Routes {
    ops::ExpertRows rows;
    ops::ConstView places;
    ops::ConstView weights;
    ops::View shared_gate;  // A column, or none without a shared expert.
  };

  // This rank's part of the wide layer of experts of one width.
  struct WideShard {
    ops::Partition columns;
    ops::Range own;
    ops::Range held;  // The inputs of its down projection: all, or the own.
  };

  struct SharedExpert {
    WideShard wide;
    Linear widen;
    Linear down;
    const ActivationBuffer* terms;
  };

  Moe(const TextConfig& config, const MoeConfig& moe, const std::string& module,
      BuildContext& context);

  WideShard DeclareWideShard(int64_t width, int64_t max_rows,
                             BuildContext& context);
  void DeclareExperts(const std::string& module, BuildContext& context);
  void DeclareSharedExpert(const std::string& module, int64_t width,
                           BuildContext& context);

  absl::StatusOr<Routes> Route(const Step& step, const ops::ConstView& x) const;
  // Gives the held columns of f(gate) * up, from the own of both side by side.
  absl::StatusOr<ops::ConstView> Activate(const Step& step,
                                          const WideShard& wide,
                                          const ops::ConstView& gate_up) const;
  absl::StatusOr<ops::ConstView> RunExperts(const Step& step,
                                            const ops::ConstView& x,
                                            const ops::ExpertRows& rows) const;
  absl::StatusOr<ops::SharedExpertTerm> RunSharedExpert(
      const Step& step, const ops::ConstView& x, const ops::View& gate) const;

  const ops::GemmChooser* gemm_;
  int64_t experts_;
  int64_t choices_;
  bool renormalize_;
  ops::ActivationKind activation_;
  bool reduces_;  // Whether down projections are sharded by input.
  ops::Partition out_columns_;
  ops::Range own_out_;  // All, if it reduces.

  Linear router_;  // The shared expert's gate is its last output.
  WideShard wide_;
  const ops::ConstView* gate_up_ = nullptr;
  const ops::ConstView* down_ = nullptr;
  std::optional<SharedExpert> shared_;

  const ActivationBuffer* logits_ = nullptr;
  const ActivationBuffer* chosen_ = nullptr;
  const ActivationBuffer* weights_ = nullptr;
  const ActivationBuffer* offsets_ = nullptr;
  const ActivationBuffer* tokens_ = nullptr;
  const ActivationBuffer* places_ = nullptr;
  const ActivationBuffer* projected_ = nullptr;
  const ActivationBuffer* activated_ = nullptr;
  const ActivationBuffer* terms_ = nullptr;
};

inline constexpr auto kIsSparseLayer = [](const auto& config,
                                          int layer) -> bool {
  return config.moe.sparse_layers[layer];
};

// The MLP block of a model that mixes in dense layers.
using MoeOrDenseMlp = Either<kIsSparseLayer, Moe, DenseMlp<>>;

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_MOE_H_
