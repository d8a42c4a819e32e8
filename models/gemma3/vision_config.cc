#include "models/gemma3/vision_config.h"

#include <cmath>
#include <tuple>

#include "core/status_macros.h"
#include "ops/base/cut_patches.h"

namespace lockstep::models::gemma3 {
namespace {

constexpr int kChannels = ops::CutPatches::kChannels;
constexpr int kMaxImageSize = 2048;
constexpr int kMaxPatchesAcross = 128;

absl::Status ReadTowerSizes(const ConfigReader& json, VisionConfig& vision) {
  for (const auto& [key, size, fallback] :
       {std::tuple{"hidden_size", &vision.hidden_size, 768},
        {"intermediate_size", &vision.intermediate_size, 3072},
        {"num_hidden_layers", &vision.num_layers, 12},
        {"num_attention_heads", &vision.num_heads, 12},
        {"image_size", &vision.image_size, 224},
        {"patch_size", &vision.patch_size, 16}}) {
    ASSIGN_OR_RETURN(*size, json.Size(key, fallback));
  }
  if (vision.hidden_size % vision.num_heads != 0) {
    return Invalid("`%s` (%d) must divide `%s` (%d)",
                   json.Path("num_attention_heads"), vision.num_heads,
                   json.Path("hidden_size"), vision.hidden_size);
  }
  if (vision.image_size > kMaxImageSize) {
    return Invalid("`%s` is %d, but may be at most %d", json.Path("image_size"),
                   vision.image_size, kMaxImageSize);
  }
  if (const int across = vision.patches_across();
      across < 1 || across > kMaxPatchesAcross) {
    return Invalid("`%s` gives %d patches a side, but must give from 1 to %d",
                   json.Path("patch_size"), across, kMaxPatchesAcross);
  }
  vision.num_kv_heads = vision.num_heads;
  vision.head_dim = vision.hidden_size / vision.num_heads;
  vision.vocab_size = vision.max_positions = vision.patches();
  return WithContext(CheckSizes(vision), "`vision_config`");
}

absl::Status RequireSiglip(const ConfigReader& json) {
  constexpr const char* kType = "siglip_vision_model";
  ASSIGN_OR_RETURN(const std::string type, json.String("model_type", kType));
  if (type != kType) {
    return Invalid("`%s` is \"%s\"; only %s is supported",
                   json.Path("model_type"), type, kType);
  }
  ASSIGN_OR_RETURN(const int channels, json.Size("num_channels", kChannels));
  if (channels != kChannels) {
    return Invalid("`%s` is %d; only red, green and blue are supported",
                   json.Path("num_channels"), channels);
  }
  return absl::OkStatus();
}

absl::StatusOr<int> PoolSize(int patches_across, int tokens) {
  const int across = static_cast<int>(std::lround(std::sqrt(tokens)));
  const int size = patches_across / across;
  if (across * across != tokens || size == 0 ||
      patches_across / size != across) {
    return Invalid(
        "`mm_tokens_per_image` is %d, but pooling %d by %d patches in equal "
        "squares cannot give that many",
        tokens, patches_across, patches_across);
  }
  return size;
}

// One number stands for all channels.
absl::StatusOr<std::vector<double>> ForEachChannel(const ConfigReader& json,
                                                   const char* key) {
  ASSIGN_OR_RETURN(std::vector<double> values, json.Numbers(key));
  if (!json.Has(key)) values = {0.5};
  if (values.size() == 1) return std::vector(kChannels, values.front());
  if (values.size() == kChannels) return values;
  return Invalid("`%s` must hold 1 or 3 numbers, not %d", json.Path(key),
                 values.size());
}

absl::Status ReadNormalization(const ConfigReader& json, VisionConfig& vision) {
  ASSIGN_OR_RETURN(const bool rescale, json.Bool("do_rescale", true));
  ASSIGN_OR_RETURN(const bool normalize, json.Bool("do_normalize", true));
  double factor = 1;
  std::vector<double> means(kChannels, 0);
  std::vector<double> deviations(kChannels, 1);
  if (rescale) {
    ASSIGN_OR_RETURN(factor, json.Positive("rescale_factor", 1.0 / 255));
  }
  if (normalize) {
    ASSIGN_OR_RETURN(means, ForEachChannel(json, "image_mean"));
    ASSIGN_OR_RETURN(deviations, ForEachChannel(json, "image_std"));
  }
  for (int channel = 0; channel < kChannels; ++channel) {
    constexpr double kLargestValue = 1e6;
    const double scale = factor / deviations[channel];
    const double offset = -means[channel] / deviations[channel];
    if (deviations[channel] <= 0 ||
        255 * scale + std::abs(offset) > kLargestValue) {
      return Invalid(
          "`%s` must be positive, and with `image_mean` and `rescale_factor` "
          "keep a pixel's values within %g",
          json.Path("image_std"), kLargestValue);
    }
    vision.pixel_scales.push_back(static_cast<float>(scale));
    vision.pixel_offsets.push_back(static_cast<float>(offset));
  }
  return absl::OkStatus();
}

// `size` is an object with a height and a width, or one number for both.
absl::Status RequireImageSize(const ConfigReader& json, int image_size) {
  if (!json.Has("size")) return absl::OkStatus();
  const absl::StatusOr<ConfigReader> sides = json.Object("size");
  for (const char* side : {"height", "width"}) {
    ASSIGN_OR_RETURN(const int size,
                     sides.ok() ? sides->Size(side) : json.Size("size"));
    if (size != image_size) {
      return Invalid("`%s` has a %s of %d, but the tower's `image_size` is %d",
                     json.Path("size"), side, size, image_size);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadResizing(const ConfigReader& json, ImageFormat& format) {
  ASSIGN_OR_RETURN(const bool crops, json.Bool("do_pan_and_scan", false));
  if (crops) {
    return Invalid("`%s` is true, which is not supported; set it to false",
                   json.Path("do_pan_and_scan"));
  }
  ASSIGN_OR_RETURN(const bool resize, json.Bool("do_resize", true));
  if (!resize) {
    return Invalid("`%s` is false, but every image is resized; set it to true",
                   json.Path("do_resize"));
  }
  RETURN_IF_ERROR(RequireImageSize(json, format.width));
  // These are Pillow's numbers.
  ASSIGN_OR_RETURN(const std::vector<int> filter, json.Integers("resample"));
  if (filter == std::vector{3}) {
    format.filter = ImageFormat::Filter::kBicubic;
  } else if (!filter.empty() && filter != std::vector{2}) {
    return Invalid("`%s` must be 2 (bilinear) or 3 (bicubic)",
                   json.Path("resample"));
  }
  return absl::OkStatus();
}

absl::Status RequireImageTokens(const ConfigReader& json, int tokens) {
  ASSIGN_OR_RETURN(const int length, json.Size("image_seq_length", tokens));
  if (length == tokens) return absl::OkStatus();
  return Invalid(
      "`image_seq_length` is %d, but config.json's `mm_tokens_per_image` is %d",
      length, tokens);
}

}  // namespace

absl::StatusOr<VisionConfig> ParseVisionConfig(const ConfigReader& json,
                                               const std::string& prefix,
                                               int tokens) {
  VisionConfig vision;
  RETURN_IF_ERROR(RequireSiglip(json));
  RETURN_IF_ERROR(ReadTowerSizes(json, vision));
  ASSIGN_OR_RETURN(vision.pool_size, PoolSize(vision.patches_across(), tokens));
  ASSIGN_OR_RETURN(vision.activation,
                   ParseActivation(json, "hidden_act", "gelu_pytorch_tanh"));
  ASSIGN_OR_RETURN(const double epsilon, json.Positive("layer_norm_eps", 1e-6));
  vision.norm_epsilon = static_cast<float>(epsilon);
  vision.norm_kind = ops::NormKind::kLayer;
  vision.patch_embedding = prefix + "embeddings.patch_embedding";
  vision.names = {.embedding = prefix + "embeddings.position_embedding",
                  .layers = prefix + "encoder.layers",
                  .final_norm = prefix + "post_layernorm",
                  .attention_norm = "layer_norm1",
                  .mlp_norm = "layer_norm2"};
  return vision;
}

absl::Status ReadPreprocessing(const ProcessorConfig& files,
                               VisionConfig& vision, ImageFormat& format) {
  const auto& [json, file] = files.images;
  format.width = format.height = vision.image_size;
  RETURN_IF_ERROR(WithContext(ReadResizing(json, format), file));
  RETURN_IF_ERROR(WithContext(ReadNormalization(json, vision), file));
  return WithContext(RequireImageTokens(files.processor.json, format.tokens),
                     files.processor.file);
}

}  // namespace lockstep::models::gemma3
