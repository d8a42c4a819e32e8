#include "services/text/generation_config.h"

#include <cmath>
#include <limits>
#include <optional>

#include "core/json.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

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

absl::StatusOr<std::vector<TokenId>> ReadEosTokens(const Json& object) {
  std::vector<TokenId> tokens;
  const Json& value = Field(object, "eos_token_id");
  if (value.is_null()) return tokens;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    const std::optional<int32_t> token = AsInt32(item);
    if (!token) {
      return Invalid("eos_token_id must be an integer or a list of integers");
    }
    tokens.push_back(*token);
  }
  return tokens;
}

void WarnIfSet(const Json& object, const char* key, const Json& neutral) {
  const Json& value = Field(object, key);
  if (value.is_null() || value == neutral) return;
  LogWarning("generation_config.json sets %s, which Lockstep does not apply",
             key);
}

absl::StatusOr<GenerationConfig> Parse(std::string_view text) {
  ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  if (!json.is_object()) return Invalid("expected a JSON object");
  GenerationConfig config;
  RETURN_IF_ERROR(ReadFloat(json, "temperature", config.sampling.temperature));
  RETURN_IF_ERROR(ReadFloat(json, "top_p", config.sampling.top_p));
  ASSIGN_OR_RETURN(config.sampling.top_k, ReadTopK(json));
  RETURN_IF_ERROR(CheckSamplingParams(config.sampling));
  ASSIGN_OR_RETURN(config.eos_tokens, ReadEosTokens(json));
  WarnIfSet(json, "repetition_penalty", 1);
  WarnIfSet(json, "min_p", 0);
  WarnIfSet(json, "suppress_tokens", Json::array());
  return config;
}

absl::Status CheckNotNegative(const char* name, double value) {
  if (std::isfinite(value) && value >= 0) return absl::OkStatus();
  return Invalid("%s must be a finite number of 0 or more, not %g", name,
                 value);
}

}  // namespace

absl::StatusOr<GenerationConfig> ParseGenerationConfig(std::string_view text) {
  if (text.empty()) return GenerationConfig();
  return WithContext(Parse(text), "generation_config.json");
}

absl::Status CheckSamplingParams(const SamplingParams& sampling) {
  RETURN_IF_ERROR(CheckNotNegative("temperature", sampling.temperature));
  RETURN_IF_ERROR(CheckNotNegative("top_k", sampling.top_k));
  return CheckNotNegative("top_p", sampling.top_p);
}

}  // namespace lockstep
