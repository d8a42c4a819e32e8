#ifndef LOCKSTEP_MODELS_GEMMA3_VISION_TOWER_H_
#define LOCKSTEP_MODELS_GEMMA3_VISION_TOWER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "models/gemma3/patch_attention.h"
#include "models/gemma3/vision_config.h"
#include "models/layers/mlp.h"
#include "models/layers/text_decoder_layer.h"
#include "models/layers/text_model.h"

namespace lockstep::models::gemma3 {

// Projects the pixels of each patch. The first norm adds the result to the
// embedding of the patch's place.
class PatchEmbedding {
 public:
  PatchEmbedding(const VisionConfig& config, BuildContext& context);

  absl::Status Apply(layers::Step& step, layers::Hidden& hidden) const;

 private:
  int32_t patch_size_;
  int64_t patch_values_;
  const ops::ConstView* scales_;
  const ops::ConstView* offsets_;
  layers::GatheredLinear projection_;
  const ActivationBuffer* patches_;
};

layers::MlpSpec PatchMlp(const VisionConfig& config, int layer);

// SigLIP's image encoder. It is a decoder stack that runs a step of its own:
// one sequence of patches, each of which sees all.
class VisionTower {
 public:
  VisionTower(const VisionConfig& config, BuildContext& context);

  // A row for each patch of `input.image`. The tower shares its buffers with
  // the text's stack, so it must run first, and its result not be kept.
  absl::StatusOr<ops::ConstView> Forward(const ForwardInput& input) const;

 private:
  using Stack = layers::TextModel<
      layers::TextDecoderLayer<PatchAttention, layers::DenseMlp<PatchMlp>>,
      PatchEmbedding>;

  static Stack BuildStack(const VisionConfig& config, BuildContext& context);

  Stack stack_;
  const ops::ConstView* places_;  // Each patch's own number.
  const ops::ConstView* ends_;    // The number of patches, for each of them.
  const ops::ConstView* starts_;
};

}  // namespace lockstep::models::gemma3

#endif  // LOCKSTEP_MODELS_GEMMA3_VISION_TOWER_H_
