#include <optional>

#include "models/gemma3/config.h"
#include "models/gemma3/projector.h"
#include "models/gemma3_text/gemma3_text.h"
#include "models/registry.h"

namespace lockstep::models::gemma3 {
namespace {

using LanguageModel = layers::TextCausalLM<
    layers::TextModel<gemma3_text::Layer, layers::RotaryPositions, ImageRows>>;

class Gemma3ForConditionalGeneration final : public LanguageModel {
 public:
  Gemma3ForConditionalGeneration(const Config& config,
                                 const Placement& placement)
      : LanguageModel(config, placement) {
    if (config.vision) encoder_.emplace(config, *config.vision, context());
  }

  absl::StatusOr<ops::ConstView> Forward(const ForwardInput& input) override {
    if (encoder_ && input.image.pixels.present()) {
      RETURN_IF_ERROR(encoder_->Forward(input));
    }
    return LanguageModel::Forward(input);
  }

 private:
  std::optional<ImageEncoder> encoder_;
};

}  // namespace

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(gemma3, Gemma3ForConditionalGeneration,
                                  CreateConfig);

}  // namespace lockstep::models::gemma3
