#include "models/tokenizer/sentencepiece_settings.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "core/json.h"
#include "core/status_macros.h"
#include "models/tokenizer/field.h"
#include "nlohmann/json.hpp"

namespace lockstep::tokenization {
namespace {

constexpr const char* kExtraTokens = "extra_special_tokens";
constexpr const char* kAddedTokens = "added_tokens_decoder";

// Leaves `value` as it is if the key is absent or null.
template <typename Flag>
absl::Status ReadFlag(const nlohmann::json& object, const char* key,
                      Flag& value) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return absl::OkStatus();
  if (!found->is_boolean()) return Invalid("`%s` must be true or false", key);
  value = found->get<bool>();
  return absl::OkStatus();
}

absl::StatusOr<SavedToken> ParseSavedToken(const nlohmann::json& value) {
  if (value.is_string()) {
    return SavedToken{.content = value.get<std::string>(), .special = true};
  }
  const auto content = value.find("content");
  if (content == value.end() || !content->is_string()) {
    return Invalid("expected a string, or an object with `content`");
  }
  SavedToken token{.content = content->get<std::string>()};
  RETURN_IF_ERROR(ReadFlag(value, "special", token.special));
  RETURN_IF_ERROR(ReadFlag(value, "normalized", token.normalized));
  RETURN_IF_ERROR(ReadFlag(value, "single_word", token.single_word));
  RETURN_IF_ERROR(ReadFlag(value, "lstrip", token.lstrip));
  RETURN_IF_ERROR(ReadFlag(value, "rstrip", token.rstrip));
  return token;
}

absl::Status ReadNamedTokens(const nlohmann::json& object,
                             SentencePieceSettings& settings) {
  for (const auto& [key, value] : object.items()) {
    if (key == kExtraTokens && value.is_object()) {
      RETURN_IF_ERROR(ReadNamedTokens(value, settings));
    }
    // Switches such as `add_bos_token` share the suffix.
    if (!key.ends_with("_token") || value.is_boolean()) continue;
    SavedToken& token = settings.named[key] = {};
    if (value.is_null()) continue;
    ASSIGN_OR_RETURN(token, WithContext(ParseSavedToken(value), Quoted(key)));
    token.special = true;
  }
  return absl::OkStatus();
}

absl::Status ReadExtraTokens(const nlohmann::json& object, const char* key,
                             SentencePieceSettings& settings) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array()) return absl::OkStatus();
  std::vector<SavedToken>& extra =
      settings.extra ? *settings.extra : settings.extra.emplace();
  for (const nlohmann::json& value : *list) {
    ASSIGN_OR_RETURN(extra.emplace_back(),
                     WithContext(ParseSavedToken(value), key));
  }
  return absl::OkStatus();
}

absl::Status ReadTokensById(const nlohmann::json& object,
                            SentencePieceSettings& settings) {
  if (!object.is_object()) return Invalid("expected an object");
  for (const auto& [key, value] : object.items()) {
    TokenId id = 0;
    if (!absl::SimpleAtoi(key, &id) || id < 0) {
      return Invalid("%s is not a token id", Quoted(key));
    }
    ASSIGN_OR_RETURN(settings.added[id],
                     WithContext(ParseSavedToken(value), Quoted(key)));
  }
  return absl::OkStatus();
}

SentencePieceSettings::Style StyleOf(std::string_view name) {
  using enum SentencePieceSettings::Style;
  if (name.ends_with("Fast")) name = name.substr(0, name.rfind("Fast"));
  if (name == "LlamaTokenizer") return kLlama;
  return name == "GemmaTokenizer" ? kGemma : kAsTrained;
}

absl::Status ReadTokenizerConfig(const nlohmann::json& config,
                                 std::string tokenizer_class,
                                 SentencePieceSettings& settings) {
  const auto stated = config.find("tokenizer_class");
  if (tokenizer_class.empty() && stated != config.end() &&
      stated->is_string()) {
    tokenizer_class = stated->get<std::string>();
  }
  settings.style = StyleOf(tokenizer_class);
  settings.legacy =
      settings.style == SentencePieceSettings::Style::kAsTrained &&
      !config.contains("legacy");
  RETURN_IF_ERROR(ReadFlag(config, "legacy", settings.legacy));
  RETURN_IF_ERROR(
      ReadFlag(config, "add_prefix_space", settings.add_prefix_space));
  RETURN_IF_ERROR(ReadFlag(config, "add_bos_token", settings.add_bos_token));
  RETURN_IF_ERROR(ReadFlag(config, "add_eos_token", settings.add_eos_token));
  RETURN_IF_ERROR(ReadNamedTokens(config, settings));
  RETURN_IF_ERROR(ReadExtraTokens(config, kExtraTokens, settings));
  if (!settings.extra || settings.extra->empty()) {
    RETURN_IF_ERROR(
        ReadExtraTokens(config, "additional_special_tokens", settings));
  }
  if (!config.contains(kAddedTokens)) return absl::OkStatus();
  return WithContext(ReadTokensById(config[kAddedTokens], settings),
                     kAddedTokens);
}

absl::Status ReadTokenMap(const nlohmann::json& map,
                          SentencePieceSettings& settings) {
  RETURN_IF_ERROR(ReadNamedTokens(map, settings));
  return ReadExtraTokens(map, kExtraTokens, settings);
}

absl::Status ReadAddedTokensFile(const nlohmann::json& file,
                                 SentencePieceSettings& settings) {
  absl::flat_hash_set<std::string> special;
  for (const auto& [key, token] : settings.named) special.insert(token.content);
  for (const SavedToken& token :
       settings.extra.value_or(std::vector<SavedToken>())) {
    special.insert(token.content);
  }
  for (const auto& [content, id] : file.items()) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > kMaxTokenId) {
      return Invalid("the id of %s is not an integer from 0 to %d",
                     Quoted(content), kMaxTokenId);
    }
    settings.added[id.get<TokenId>()] = {.content = content,
                                         .special = special.contains(content)};
  }
  return absl::OkStatus();
}

// An absent file counts as an empty object.
template <typename Read>
absl::Status ReadSettingsFile(std::string_view name, std::string_view text,
                              Read read) {
  ASSIGN_OR_RETURN(const nlohmann::json object,
                   WithContext(ParseJson(text.empty() ? "{}" : text), name));
  if (!object.is_object()) return Invalid("%s: expected a JSON object", name);
  return WithContext(read(object), name);
}

}  // namespace

absl::StatusOr<SentencePieceSettings> SentencePieceSettings::Read(
    const TextAssets& assets) {
  SentencePieceSettings settings;
  bool complete = false;
  RETURN_IF_ERROR(ReadSettingsFile(
      "tokenizer_config.json", assets.tokenizer_config_json,
      [&](const nlohmann::json& config) {
        complete = config.contains(kAddedTokens);
        return ReadTokenizerConfig(config, assets.tokenizer_class, settings);
      }));
  // transformers reads the other two only beside a config of the older form.
  if (complete) return settings;
  RETURN_IF_ERROR(ReadSettingsFile(
      "special_tokens_map.json", assets.special_tokens_map_json,
      [&](const nlohmann::json& map) { return ReadTokenMap(map, settings); }));
  RETURN_IF_ERROR(ReadSettingsFile("added_tokens.json",
                                   assets.added_tokens_json,
                                   [&](const nlohmann::json& file) {
                                     return ReadAddedTokensFile(file, settings);
                                   }));
  return settings;
}

}  // namespace lockstep::tokenization
