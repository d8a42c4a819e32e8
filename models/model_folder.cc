#include "models/model_folder.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "models/checkpoint/random_weights.h"
#include "models/checkpoint/safetensors.h"
#include "models/text_assets.h"

namespace lockstep {
namespace {

absl::Status RefuseQuantization(const ConfigReader& json) {
  for (const char* key : {"quantization_config", "quantization"}) {
    if (!json.Has(key)) continue;
    ASSIGN_OR_RETURN(const ConfigReader quantization, json.Object(key));
    ASSIGN_OR_RETURN(const std::string method,
                     quantization.String("quant_method", "unnamed"));
    return Error(absl::StatusCode::kUnimplemented,
                 "`%s` asks for the quantization \"%s\", which is not "
                 "supported; use the model's bf16, f16 or f32 checkpoint",
                 key, method);
  }
  return absl::OkStatus();
}

// Only random weights need it: a checkpoint's headers say what it holds.
absl::StatusOr<ops::DType> ParseDType(const ConfigReader& json) {
  const char* const key = json.Has("dtype") ? "dtype" : "torch_dtype";
  ASSIGN_OR_RETURN(const std::string name, json.String(key, "bfloat16"));
  if (name == "bfloat16") return ops::DType::kBf16;
  if (name == "float16") return ops::DType::kF16;
  if (name == "float32") return ops::DType::kF32;
  return Invalid("`%s` is \"%s\"; use bfloat16, float16 or float32", key, name);
}

// A model that brings its own Python code may name only its class.
absl::StatusOr<std::string> ParseModelType(const ConfigReader& json) {
  if (!json.Has("model_type")) {
    ASSIGN_OR_RETURN(const std::vector<std::string> classes,
                     json.Strings("architectures"));
    for (absl::string_view name : classes) {
      if (absl::ConsumeSuffix(&name, "ForCausalLM"))
        return absl::AsciiStrToLower(name);
    }
  }
  return json.String("model_type");
}

absl::Status ReadConfig(const ConfigReader& json, bool random_weights,
                        ModelFolder& model) {
  model.canonical_config = json.Canonical();
  ASSIGN_OR_RETURN(model.model_type, ParseModelType(json.Outermost()));
  // First as if every tensor and no other file were there, so that a fault of
  // the config is reported before one of theirs.
  ASSIGN_OR_RETURN(model.architecture,
                   ParseArchitecture(model.model_type, json,
                                     *NewRandomWeights(ops::DType::kF32)));
  RETURN_IF_ERROR(RefuseQuantization(json));
  ASSIGN_OR_RETURN(model.eos_tokens, json.Integers("eos_token_id"));
  // The model can never emit such an id, and cut-down models often keep one.
  std::erase_if(model.eos_tokens, [&](TokenId id) {
    return id < 0 || id >= model.architecture.config.vocab_size;
  });
  if (random_weights) {
    ASSIGN_OR_RETURN(const ops::DType dtype, ParseDType(json));
    model.weights = NewRandomWeights(dtype);
  }
  return absl::OkStatus();
}

absl::Status OpenCheckpoint(const std::filesystem::path& folder,
                            const ConfigReader& json,
                            const absl::StatusOr<ProcessorConfig>& processor,
                            ModelFolder& model) {
  ASSIGN_OR_RETURN(std::unique_ptr<Checkpoint> checkpoint,
                   OpenSafetensors(folder));
  ASSIGN_OR_RETURN(
      model.architecture,
      ParseArchitecture(model.model_type, json, *checkpoint, processor));
  const TextConfig& config = model.architecture.config;
  if (config.tie_word_embeddings) {
    ASSIGN_OR_RETURN(const bool tied,
                     checkpoint->Tie(config.names.embedding + ".weight",
                                     config.names.head + ".weight"));
    if (!tied) {
      LogWarning(
          "`tie_word_embeddings` is true, but the checkpoint has an "
          "output head of its own, which is used");
      ASSIGN_OR_RETURN(
          model.architecture,
          ParseArchitecture(model.model_type,
                            json.With("tie_word_embeddings", false),
                            *checkpoint, processor));
    }
  }
  model.weights = std::move(checkpoint);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelFolder> ModelFolder::FromConfig(
    const std::filesystem::path& config_file) {
  ASSIGN_OR_RETURN(const ConfigReader json, ConfigReader::Load(config_file));
  ModelFolder model;
  RETURN_IF_ERROR(WithContext(ReadConfig(json, /*random_weights=*/true, model),
                              config_file.native()));
  return model;
}

absl::StatusOr<ModelFolder> ModelFolder::Open(
    const std::filesystem::path& folder, bool random_weights) {
  const std::filesystem::path config_file = folder / "config.json";
  const absl::StatusOr<ConfigReader> json = ConfigReader::Load(config_file);
  if (absl::IsNotFound(json.status())) {
    return Error(absl::StatusCode::kNotFound,
                 "%s is missing; --model must name the folder that holds it",
                 config_file.native());
  }
  RETURN_IF_ERROR(json.status());

  ModelFolder model;
  RETURN_IF_ERROR(WithContext(ReadConfig(*json, random_weights, model),
                              config_file.native()));
  const auto processor = ProcessorConfig::Load(folder);
  if (random_weights) {
    ASSIGN_OR_RETURN(
        model.architecture,
        ParseArchitecture(model.model_type, *json, *model.weights, processor));
  } else {
    RETURN_IF_ERROR(OpenCheckpoint(folder, *json, processor, model));
  }
  if (processor.ok() && model.architecture.config.image_format) {
    model.canonical_config += processor->canonical;
  }
  ASSIGN_OR_RETURN(model.text_assets,
                   ReadTextAssets(folder, model.architecture.config));
  return model;
}

}  // namespace lockstep
