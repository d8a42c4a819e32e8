#include "models/gemma3/vision_tower.h"

#include <vector>

#include "core/status_macros.h"
#include "ops/base/cut_patches.h"
#include "ops/layouts.h"

namespace lockstep::models::gemma3 {

PatchEmbedding::PatchEmbedding(const VisionConfig& config,
                               BuildContext& context)
    : patch_size_(config.patch_size),
      patch_values_(int64_t{ops::CutPatches::kChannels} * patch_size_ *
                    patch_size_),
      scales_(&context.parameters.Constant(config.pixel_scales)),
      offsets_(&context.parameters.Constant(config.pixel_offsets)),
      projection_(
          {.module = config.patch_embedding,
           .inputs = patch_values_,
           .outputs = config.hidden_size,
           .has_bias = true,
           .stored_shape = {config.hidden_size, ops::CutPatches::kChannels,
                            patch_size_, patch_size_}},
          config.patches(), context),
      patches_(&context.activations.Declare("projected", config.patches(),
                                            patch_values_)) {}

absl::Status PatchEmbedding::Apply(layers::Step& step,
                                   layers::Hidden& hidden) const {
  const ops::View patches = patches_->Matrix(step.token_count(), patch_values_);
  RETURN_IF_ERROR(ops::CutPatches::Call(step.handle, {}, step.image.pixels,
                                        patch_size_, *scales_, *offsets_,
                                        patches));
  hidden.has_block_output = true;
  return projection_.Forward(step, patches, hidden.block_output);
}

layers::MlpSpec PatchMlp(const VisionConfig& config, int layer) {
  const int narrow = config.hidden_size;
  const int wide = config.intermediate_size;
  return {.first = {config.names.InLayer(layer, "mlp.fc1"), narrow, wide,
                    /*has_bias=*/true},
          .down = {config.names.InLayer(layer, "mlp.fc2"), wide, narrow,
                   /*has_bias=*/true}};
}

VisionTower::Stack VisionTower::BuildStack(const VisionConfig& config,
                                           BuildContext& context) {
  const Placement for_text = context.placement;
  // Layers size their buffers and products for the placement's largest step.
  context.placement.max_tokens = config.patches();
  // The tower is a small part of the weights, and decoding never reads it.
  context.placement.quantization.reset();
  Stack stack(config, context);
  context.placement = for_text;
  return stack;
}

VisionTower::VisionTower(const VisionConfig& config, BuildContext& context)
    : stack_(BuildStack(config, context)),
      places_(&context.parameters.Ordinals(config.patches())),
      ends_(&context.parameters.Constant(
          std::vector<int32_t>(config.patches(), config.patches()))),
      starts_(&context.parameters.Constant(
          std::vector<int32_t>{0, config.patches()})) {}

absl::StatusOr<ops::ConstView> VisionTower::Forward(
    const ForwardInput& input) const {
  const int64_t pages =
      ops::DivideRoundingUp(places_->size(0), ops::kPageTokens);
  const ops::ConstView page_table(
      places_->bytes(), {ops::DType::kI32, {1, pages}, places_->device()});
  return stack_.Forward({{.handle = input.handle,
                          .communicator = input.communicator,
                          .tokens = *places_,
                          .kv_slots = *places_,
                          .batch = {.query_starts = *starts_,
                                    .lengths = ends_->Rows({0, 1}),
                                    .page_table = page_table,
                                    .visible_ends = *ends_},
                          .image = input.image}});
}

}  // namespace lockstep::models::gemma3
