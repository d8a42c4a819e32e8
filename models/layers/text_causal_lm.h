#ifndef LOCKSTEP_MODELS_LAYERS_TEXT_CAUSAL_LM_H_
#define LOCKSTEP_MODELS_LAYERS_TEXT_CAUSAL_LM_H_

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "models/layers/lm_head.h"
#include "models/model.h"

// What a family composes. IWYU pragma: begin_exports
#include "models/layers/attention.h"
#include "models/layers/either.h"
#include "models/layers/mlp.h"
#include "models/layers/text_decoder_layer.h"
#include "models/layers/text_model.h"
// IWYU pragma: end_exports

namespace lockstep::layers {

// A decoder stack with an output head.
template <typename Stack>
class TextCausalLM : public Model {
 public:
  TextCausalLM(const auto& config, const Placement& placement)
      : Model(placement),
        stack_(config, context()),
        head_(config, stack_.embedding(), context()) {}

  absl::StatusOr<ops::ConstView> Forward(const ForwardInput& input) override {
    const Step step = {input};
    const bool only_caches = step.logit_rows.size(0) == 0;
    ASSIGN_OR_RETURN(const ops::ConstView hidden,
                     stack_.Forward(step, only_caches));
    return head_.Forward(step, hidden);
  }

 private:
  Stack stack_;
  LmHead head_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_TEXT_CAUSAL_LM_H_
