#ifndef LOCKSTEP_MODELS_LAYERS_LM_HEAD_H_
#define LOCKSTEP_MODELS_LAYERS_LM_HEAD_H_

#include "absl/status/statusor.h"
#include "models/layers/embedding.h"
#include "models/text_config.h"

namespace lockstep::layers {

// Turns hidden states into logits, only for the tokens that need them.
class LmHead {
 public:
  // Shares the weights of `embedding` if the config ties them.
  LmHead(const TextConfig& config, const Embedding& embedding,
         BuildContext& context);

  absl::StatusOr<ops::ConstView> Forward(const Step& step,
                                         const ops::ConstView& hidden) const;

 private:
  float input_scale_;
  GatheredLinear linear_;
  const ActivationBuffer* selected_;
  const ActivationBuffer* logits_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_LM_HEAD_H_
