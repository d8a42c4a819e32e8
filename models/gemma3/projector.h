#ifndef LOCKSTEP_MODELS_GEMMA3_PROJECTOR_H_
#define LOCKSTEP_MODELS_GEMMA3_PROJECTOR_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "models/gemma3/config.h"
#include "models/gemma3/vision_tower.h"
#include "models/layers/linear.h"
#include "models/layers/norm.h"

// The way from an image to its tokens' embeddings. Its first half runs before
// the text's stack, and its second half inside it.
namespace lockstep::models::gemma3 {

// The buffer in which the halves meet: a row for each of an image's tokens. It
// keeps them until the next image, for steps that come without pixels.
class ImageFeatures {
 public:
  ImageFeatures(const VisionConfig& vision, BuildContext& context)
      : tokens_(vision.tokens()),
        width_(vision.hidden_size),
        buffer_(
            &context.activations.Declare("image_features", tokens_, width_)) {}

  ops::View view() const { return buffer_->Matrix(tokens_, width_); }

 private:
  int64_t tokens_;
  int64_t width_;
  const ActivationBuffer* buffer_;
};

// Runs the tower, and pools and normalizes its output into ImageFeatures.
class ImageEncoder {
 public:
  ImageEncoder(const Config& config, const VisionConfig& vision,
               BuildContext& context);

  absl::Status Forward(const ForwardInput& input) const;

 private:
  VisionTower tower_;
  int32_t patches_across_;
  int32_t pool_size_;
  layers::Norm norm_;
  ImageFeatures features_;
};

// Projects ImageFeatures onto the rows of the image's tokens.
class ImageRows {
 public:
  ImageRows(const Config& config, BuildContext& context);

  absl::Status Apply(const layers::Step& step,
                     const layers::Hidden& hidden) const;

 private:
  struct Projection {
    ImageFeatures features;
    layers::GatheredLinear matrix;
  };

  std::optional<Projection> projection_;  // Absent without the tower.
};

}  // namespace lockstep::models::gemma3

#endif  // LOCKSTEP_MODELS_GEMMA3_PROJECTOR_H_
