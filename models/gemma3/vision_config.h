#ifndef LOCKSTEP_MODELS_GEMMA3_VISION_CONFIG_H_
#define LOCKSTEP_MODELS_GEMMA3_VISION_CONFIG_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/config_reader.h"
#include "models/processor_config.h"
#include "models/text_config.h"

namespace lockstep::models::gemma3 {

// The SigLIP tower, as a stack whose tokens are the patches of one image. Its
// embedding table has a row for each of their places.
struct VisionConfig : TextConfig {
  int image_size = 0;  // In pixels, as is the next.
  int patch_size = 0;
  int pool_size = 0;  // A square of this many patches a side makes one token.
  // For each channel, what the tower gets is byte * scale + offset.
  std::vector<float> pixel_scales;
  std::vector<float> pixel_offsets;
  std::string patch_embedding;  // The module's name.

  int patches_across() const { return image_size / patch_size; }
  int patches() const { return patches_across() * patches_across(); }
  int tokens_across() const { return patches_across() / pool_size; }
  int tokens() const { return tokens_across() * tokens_across(); }
};

// Reads `vision_config`, for a tower whose tensors' names start with `prefix`
// and whose output is pooled to `tokens`.
absl::StatusOr<VisionConfig> ParseVisionConfig(const ConfigReader& json,
                                               const std::string& prefix,
                                               int tokens);

// Fills in what the processor's files decide. What they leave out is as in
// Gemma 3's own.
absl::Status ReadPreprocessing(const ProcessorConfig& files,
                               VisionConfig& vision, ImageFormat& format);

}  // namespace lockstep::models::gemma3

#endif  // LOCKSTEP_MODELS_GEMMA3_VISION_CONFIG_H_
