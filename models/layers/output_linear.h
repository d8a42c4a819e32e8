#ifndef LOCKSTEP_MODELS_LAYERS_OUTPUT_LINEAR_H_
#define LOCKSTEP_MODELS_LAYERS_OUTPUT_LINEAR_H_

#include <variant>

#include "absl/status/status.h"
#include "models/layers/linear.h"

namespace lockstep::layers {

// Whether the ranks add up their terms of a module with these `inputs`.
bool ShardsByInput(const ops::Partition& inputs, const Placement& placement);

// The module that ends a block, whose inputs are spread over the ranks.
//
// To keep the same bits, ranks gather the inputs, compute their share of the
// outputs and gather those. With fast numerics each multiplies only its own
// inputs, and one all-reduce adds the results. A module too narrow to give
// every rank an input is gathered either way, and so is one whose ranks would
// cut a group of quantized weights.
class OutputLinear {
 public:
  // The activation buffer that holds the inputs.
  static constexpr const char* kInputBuffer = "output_inputs";

  OutputLinear(const LinearSpec& spec, ops::Partition inputs,
               BuildContext& context);

  // Where this rank puts its columns of the input, before Forward().
  ops::View OwnInputs(const Step& step) const;

  // Leaves all of the dense `out` on every rank.
  absl::Status Forward(const Step& step, const ops::View& out) const;

 private:
  ops::View HeldInputs(const Step& step) const;

  ops::Partition inputs_;
  ops::Range own_inputs_;
  // A Linear gives this rank's terms of each sum.
  std::variant<GatheredLinear, Linear> product_;
  ops::Range held_inputs_;  // All, or the own.
  const ActivationBuffer* buffer_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_OUTPUT_LINEAR_H_
