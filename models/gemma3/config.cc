#include "models/gemma3/config.h"

#include <utility>
#include <vector>

#include "core/status_macros.h"

namespace lockstep::models::gemma3 {
namespace {

// Where a checkpoint keeps the parts depends on what saved it. A name that
// starts with "model." is also found without that.
void NameTextStack(const WeightSource& weights, StackNames& names) {
  const bool published = weights.Has("language_model.model.norm.weight");
  const std::string prefix =
      published ? "language_model.model." : "model.language_model.";
  names.embedding = prefix + "embed_tokens";
  names.layers = prefix + "layers";
  names.final_norm = prefix + "norm";
  if (published) names.head = "language_model.lm_head";
}

std::optional<std::string> TowerPrefix(const WeightSource& weights) {
  for (std::string prefix :
       {"model.vision_tower.vision_model.", "model.vision_tower."}) {
    if (weights.Has(prefix + "embeddings.patch_embedding.weight")) {
      return prefix;
    }
  }
  return std::nullopt;
}

// `name` is spelled with "_id" or "_index".
absl::StatusOr<TokenId> ReadTokenId(const ConfigReader& json,
                                    const std::string& name, TokenId fallback,
                                    int limit) {
  const std::string key = name + (json.Has(name + "_id") ? "_id" : "_index");
  ASSIGN_OR_RETURN(std::vector<int> ids, json.Integers(key));
  if (!json.Has(key)) ids = {fallback};
  if (ids.size() != 1 || ids.front() < 0 || ids.front() >= limit) {
    return Invalid("`%s` must be one id from 0 to %d", key, limit - 1);
  }
  return ids.front();
}

absl::StatusOr<ImageFormat> ReadImageTokens(const ConfigReader& json,
                                            int vocab_size) {
  ImageFormat format = {.margin = "\n\n"};
  ASSIGN_OR_RETURN(format.tokens, json.Size("mm_tokens_per_image", 256));
  ASSIGN_OR_RETURN(format.open,
                   ReadTokenId(json, "boi_token", 255999, vocab_size));
  ASSIGN_OR_RETURN(format.close,
                   ReadTokenId(json, "eoi_token", 256000, vocab_size));
  ASSIGN_OR_RETURN(format.token, ReadTokenId(json, "image_token", 262144,
                                             ConfigReader::kMaxSize));
  // Its embedding is never used, so it need have none. As in transformers, the
  // padding token then stands in.
  if (format.token >= vocab_size) format.token = 0;
  return format;
}

}  // namespace

absl::StatusOr<Config> CreateConfig(
    const ConfigReader& json, const WeightSource& weights,
    const absl::StatusOr<ProcessorConfig>& processor) {
  ASSIGN_OR_RETURN(const gemma3_text::Config text,
                   gemma3_text::CreateConfig(json));
  Config config = {text};
  NameTextStack(weights, config.names);
  const std::optional<std::string> tower = TowerPrefix(weights);
  if (!tower || !json.Has("vision_config")) return config;

  ASSIGN_OR_RETURN(ImageFormat format,
                   ReadImageTokens(json.Outermost(), config.vocab_size));
  ASSIGN_OR_RETURN(const ConfigReader vision_json,
                   json.Object("vision_config"));
  ASSIGN_OR_RETURN(VisionConfig vision,
                   ParseVisionConfig(vision_json, *tower, format.tokens));
  RETURN_IF_ERROR(processor.status());
  RETURN_IF_ERROR(ReadPreprocessing(*processor, vision, format));
  config.vision = std::move(vision);
  config.image_format = std::move(format);
  config.projector = "model.multi_modal_projector.";
  return config;
}

}  // namespace lockstep::models::gemma3
