#include "models/layers/lm_head.h"

#include "core/status_macros.h"
#include "models/layers/scale.h"
#include "ops/base/select_rows.h"

namespace lockstep::layers {

LmHead::LmHead(const TextConfig& config, const Embedding& embedding,
               BuildContext& context)
    : input_scale_(config.logit_input_scale),
      linear_(config.tie_word_embeddings
                  ? embedding.AsLinear()
                  : GatheredLinear({.module = config.names.head,
                                    .inputs = config.hidden_size,
                                    .outputs = config.vocab_size,
                                    .precision = Precision::kAtLeast8Bits},
                                   context.placement.max_logit_rows, context)),
      selected_(&context.activations.Declare(
          "selected", context.placement.max_logit_rows, config.hidden_size)),
      logits_(&context.activations.Declare(
          "logits", context.placement.max_logit_rows, config.vocab_size)) {}

absl::StatusOr<ops::ConstView> LmHead::Forward(
    const Step& step, const ops::ConstView& hidden) const {
  const int64_t rows = step.logit_rows.size(0);
  const ops::View selected = selected_->Matrix(rows, hidden.size(1));
  const ops::View logits = logits_->Matrix(rows, linear_.partition().total());
  RETURN_IF_ERROR(ops::SelectRows::Call(step.handle, {}, hidden,
                                        step.logit_rows, selected));
  RETURN_IF_ERROR(ScaleBy(step, input_scale_, selected));
  RETURN_IF_ERROR(linear_.Forward(step, selected, logits));
  return logits;
}

}  // namespace lockstep::layers
