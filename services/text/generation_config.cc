#include "services/text/generation_config.h"

#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/json.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"
#include "services/text/request_error.h"
#include "services/text/request_limits.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;

// Null if the key is absent, which is how transformers saves an unset value.
const Json& Field(const Json& object, const char* key) {
  static const auto* const kNull = new Json();
  const auto found = object.find(key);
  return found == object.end() ? *kNull : *found;
}

std::optional<int32_t> AsInt32(const Json& value) {
  if (!value.is_number()) return std::nullopt;
  const auto number = value.get<double>();
  if (number != std::floor(number) ||
      std::abs(number) > std::numeric_limits<int32_t>::max()) {
    return std::nullopt;
  }
  return static_cast<int32_t>(number);
}

absl::Status ReadFloat(const Json& object, const char* key, float& out) {
  const Json& value = Field(object, key);
  if (value.is_null()) return absl::OkStatus();
  if (!value.is_number()) return Invalid("%s must be a number", key);
  out = value.get<float>();
  return absl::OkStatus();
}

absl::StatusOr<int32_t> ReadTopK(const Json& object) {
  const Json& value = Field(object, "top_k");
  if (value.is_null()) return 0;
  const std::optional<int32_t> top_k = AsInt32(value);
  if (!top_k) return Invalid("top_k must be a whole number");
  // Some publishers write -1 for "off".
  return *top_k == -1 ? 0 : *top_k;
}

absl::StatusOr<std::vector<TokenId>> ReadTokens(const Json& object,
                                                const char* key) {
  std::vector<TokenId> tokens;
  const Json& value = Field(object, key);
  if (value.is_null()) return tokens;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    const std::optional<int32_t> token = AsInt32(item);
    if (!token) {
      return Invalid("%s must be an integer or a list of integers", key);
    }
    tokens.push_back(*token);
  }
  return tokens;
}

// These two change `config` only if they succeed.

absl::Status ReadSamplingField(const Json& object, const char* key,
                               float SamplingParams::* field,
                               GenerationConfig& config) {
  SamplingParams sampling = config.sampling;
  RETURN_IF_ERROR(ReadFloat(object, key, sampling.*field));
  RETURN_IF_ERROR(CheckSamplingParams(sampling));
  config.sampling = sampling;
  return absl::OkStatus();
}

absl::Status ReadSuppressed(const Json& object, GenerationConfig& config) {
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens,
                   ReadTokens(object, "suppress_tokens"));
  if (tokens.size() > kMaxBiasedTokens) {
    return Invalid("it has more than %d ids", kMaxBiasedTokens);
  }
  config.suppress_tokens = std::move(tokens);
  return absl::OkStatus();
}

// A model serves well enough without these, so a bad one does not stop it.
void ReadRefinements(const Json& object, GenerationConfig& config) {
  const auto warn = [](const char* key, const absl::Status& status) {
    if (status.ok()) return;
    LogWarning("generation_config.json: %s is not applied: %s", key,
               status.message());
  };
  for (const auto& [key, field] :
       {std::pair{"min_p", &SamplingParams::min_p},
        {"repetition_penalty", &SamplingParams::repeat_penalty}}) {
    warn(key, ReadSamplingField(object, key, field, config));
  }
  warn("suppress_tokens", ReadSuppressed(object, config));
}

absl::StatusOr<GenerationConfig> Parse(std::string_view text) {
  ASSIGN_OR_RETURN(const Json json, ParseJsonObject(text));
  GenerationConfig config;
  RETURN_IF_ERROR(ReadFloat(json, "temperature", config.sampling.temperature));
  RETURN_IF_ERROR(ReadFloat(json, "top_p", config.sampling.top_p));
  ASSIGN_OR_RETURN(config.sampling.top_k, ReadTopK(json));
  RETURN_IF_ERROR(CheckSamplingParams(config.sampling));
  ASSIGN_OR_RETURN(config.eos_tokens, ReadTokens(json, "eos_token_id"));
  ReadRefinements(json, config);
  return config;
}

absl::Status CheckNumber(const char* field, double value, bool in_range,
                         const char* range) {
  if (std::isfinite(value) && in_range) return absl::OkStatus();
  return Blame(field, Invalid("%s must be %s, not %g", field, range, value));
}

absl::Status CheckNotNegative(const char* field, double value) {
  return CheckNumber(field, value, value >= 0, "a finite number of 0 or more");
}

}  // namespace

absl::StatusOr<GenerationConfig> ParseGenerationConfig(std::string_view text) {
  if (text.empty()) return GenerationConfig();
  return WithContext(Parse(text), "generation_config.json");
}

SamplingParams ChooseSampling(const GenerateOptions& options,
                              const SamplingParams& defaults) {
  const float penalty =
      options.repeat_penalty.value_or(defaults.repeat_penalty);
  return {.temperature = options.temperature.value_or(defaults.temperature),
          .top_k = options.top_k.value_or(defaults.top_k),
          .top_p = options.top_p.value_or(defaults.top_p),
          .min_p = options.min_p.value_or(defaults.min_p),
          .repeat_penalty = penalty == 0 ? 1 : penalty,
          .presence_penalty = options.presence_penalty,
          .frequency_penalty = options.frequency_penalty};
}

absl::Status CheckSamplingParams(const SamplingParams& sampling) {
  RETURN_IF_ERROR(CheckNotNegative("temperature", sampling.temperature));
  RETURN_IF_ERROR(CheckNotNegative("top_k", sampling.top_k));
  RETURN_IF_ERROR(CheckNotNegative("top_p", sampling.top_p));
  const float min_p = sampling.min_p;
  RETURN_IF_ERROR(
      CheckNumber("min_p", min_p, min_p >= 0 && min_p <= 1, "from 0 to 1"));
  const float penalty = sampling.repeat_penalty;
  RETURN_IF_ERROR(CheckNumber("repeat_penalty", penalty,
                              penalty == 0 || penalty >= 1,
                              "0, or a finite number of 1 or more"));
  RETURN_IF_ERROR(CheckNumber("presence_penalty", sampling.presence_penalty,
                              true, "a finite number"));
  return CheckNumber("frequency_penalty", sampling.frequency_penalty, true,
                     "a finite number");
}

}  // namespace lockstep
