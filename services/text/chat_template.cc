#include "services/text/chat_template.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "core/json.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"
#include "services/text/jinja/template.h"

namespace lockstep {
namespace {

using SpecialTokens = std::map<std::string, std::string>;
using NamedTemplates = std::map<std::string, jinja::Template>;

constexpr std::string_view kConfigFile = "tokenizer_config.json";
constexpr std::string_view kTokenMapFile = "special_tokens_map.json";

// An absent file counts as an empty object.
absl::StatusOr<nlohmann::json> ParseObject(std::string_view text,
                                           std::string_view file) {
  if (text.empty()) return nlohmann::json::object();
  return WithContext(ParseJsonObject(text), file);
}

// Null unless `object` is one, and has a string at `key`.
const std::string* FindString(const nlohmann::json& object, const char* key) {
  const auto member = object.find(key);
  return member == object.end() ? nullptr
                                : member->get_ptr<const std::string*>();
}

absl::Status CollectTokens(const nlohmann::json& object, std::string_view file,
                           SpecialTokens& tokens) {
  for (const auto& [name, value] : object.items()) {
    if (name == "extra_special_tokens" && value.is_object()) {
      RETURN_IF_ERROR(CollectTokens(value, file, tokens));
    }
    // Switches such as `add_bos_token` share the suffix.
    if (!name.ends_with("_token") || value.is_boolean()) continue;
    if (value.is_null()) {
      tokens.erase(name);
      continue;
    }
    const std::string* text = value.is_string()
                                  ? value.get_ptr<const std::string*>()
                                  : FindString(value, "content");
    if (text == nullptr) {
      return Invalid("%s: `%s` must be a string, or an object with `content`",
                     file, name);
    }
    tokens[name] = *text;
  }
  return absl::OkStatus();
}

absl::Status AddTemplate(const std::string& name, std::string_view source,
                         std::string_view origin, NamedTemplates& templates) {
  ASSIGN_OR_RETURN(jinja::Template parsed,
                   WithContext(jinja::Template::Parse(source), origin));
  templates.insert_or_assign(name, std::move(parsed));
  return absl::OkStatus();
}

absl::Status AddListedTemplates(const nlohmann::json& list,
                                NamedTemplates& templates) {
  for (const nlohmann::json& entry : list) {
    const std::string* name = FindString(entry, "name");
    const std::string* source = FindString(entry, "template");
    if (!list.is_array() || name == nullptr || source == nullptr) {
      return Invalid(
          "%s: `chat_template` must be a string, or a list of objects with "
          "`name` and `template`",
          kConfigFile);
    }
    // No request can choose one of another name.
    if (*name != "default" && *name != "tool_use") continue;
    RETURN_IF_ERROR(AddTemplate(
        *name, *source,
        absl::StrFormat("%s: chat_template '%s'", kConfigFile, *name),
        templates));
  }
  return absl::OkStatus();
}

absl::StatusOr<NamedTemplates> ReadTemplates(const TextAssets& assets) {
  NamedTemplates templates;
  if (!assets.chat_template_jinja.empty()) {
    RETURN_IF_ERROR(AddTemplate("default", assets.chat_template_jinja,
                                "chat_template.jinja", templates));
    return templates;
  }
  ASSIGN_OR_RETURN(nlohmann::json config,
                   ParseObject(assets.tokenizer_config_json, kConfigFile));
  if (const std::string* source = FindString(config, "chat_template")) {
    RETURN_IF_ERROR(AddTemplate(
        "default", *source, absl::StrFormat("%s: chat_template", kConfigFile),
        templates));
  } else {
    RETURN_IF_ERROR(AddListedTemplates(config["chat_template"], templates));
  }
  return templates;
}

// The value views the strings of `json`.
jinja::Value FromJson(jinja::Context& context,
                      const nlohmann::ordered_json& json) {
  const jinja::Context::Nested nested(context);
  if (json.is_string())
    return std::string_view(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() &&
      !std::in_range<int64_t>(json.get<uint64_t>())) {
    return jinja::HugeInt{json.get<uint64_t>()};
  }
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_array()) {
    jinja::Items& items = jinja::NewItems(context);
    items.reserve(json.size());
    for (const auto& item : json) items.push_back(FromJson(context, item));
    return jinja::MakeSequence(context, items);
  }
  if (!json.is_object()) return jinja::None{};
  jinja::Dict& dict = jinja::NewDict(context);
  for (auto member = json.begin(); member != json.end(); ++member) {
    dict.Set(std::string_view(member.key()), FromJson(context, member.value()));
  }
  return &dict;
}

// As transformers does, drops the keys that are null, and offers reasoning
// under both of the names that templates read.
jinja::Value NormalizeMessage(jinja::Context& context,
                              const jinja::Value& value) {
  if (!value.Is<const jinja::Dict*>())
    jinja::FailOnType(value, "an object in `messages`");
  const jinja::Dict& given = *value.As<const jinja::Dict*>();
  std::optional<jinja::Value> reasoning;
  for (const char* name : {"reasoning", "thinking", "reasoning_content"}) {
    const std::optional<jinja::Value> field = given.Find(name);
    if (field && !field->Is<jinja::None>()) reasoning = field;
  }
  jinja::Dict& message = jinja::NewDict(context);
  if (reasoning) message.Set("thinking", *reasoning);
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given.values()[i].Is<jinja::None>())
      message.Set(given.keys()[i], given.values()[i]);
  }
  if (reasoning) message.Set("reasoning_content", *reasoning);
  return &message;
}

const jinja::Dict& MakeVariables(jinja::Context& context,
                                 const SpecialTokens& tokens,
                                 const nlohmann::ordered_json& given) {
  jinja::Dict& variables = jinja::NewDict(context);
  variables.Set("tools", jinja::None{});
  variables.Set("documents", jinja::None{});
  variables.Set("add_generation_prompt", false);
  for (const auto& [name, text] : tokens)
    variables.Set(std::string_view(name), std::string_view(text));
  variables.Update(*FromJson(context, given).As<const jinja::Dict*>());

  jinja::Items& messages = jinja::NewItems(context);
  for (const jinja::Value message :
       jinja::Iterate(context, variables.Find("messages").value())) {
    messages.push_back(NormalizeMessage(context, message));
  }
  variables.Set("messages", jinja::MakeSequence(context, messages));
  return variables;
}

}  // namespace

absl::StatusOr<SpecialTokens> ReadSpecialTokens(const TextAssets& assets) {
  SpecialTokens tokens;
  ASSIGN_OR_RETURN(const nlohmann::json config,
                   ParseObject(assets.tokenizer_config_json, kConfigFile));
  RETURN_IF_ERROR(CollectTokens(config, kConfigFile, tokens));
  // transformers reads the second file only beside a config of the older form.
  if (!config.contains("added_tokens_decoder")) {
    ASSIGN_OR_RETURN(
        const nlohmann::json map,
        ParseObject(assets.special_tokens_map_json, kTokenMapFile));
    RETURN_IF_ERROR(CollectTokens(map, kTokenMapFile, tokens));
  }
  return tokens;
}

struct ChatTemplate::Parsed {
  NamedTemplates templates;
  SpecialTokens tokens;
};

ChatTemplate::ChatTemplate(std::unique_ptr<const Parsed> parsed)
    : parsed_(std::move(parsed)) {}

ChatTemplate::~ChatTemplate() = default;

absl::StatusOr<std::unique_ptr<ChatTemplate>> ChatTemplate::Load(
    const TextAssets& assets) {
  auto parsed = std::make_unique<Parsed>();
  ASSIGN_OR_RETURN(parsed->templates, ReadTemplates(assets));
  if (parsed->templates.empty()) {
    return Error(absl::StatusCode::kNotFound,
                 "the model has no chat template: it needs a "
                 "chat_template.jinja, or a default `chat_template` in %s",
                 kConfigFile);
  }
  ASSIGN_OR_RETURN(parsed->tokens, ReadSpecialTokens(assets));
  return std::unique_ptr<ChatTemplate>(new ChatTemplate(std::move(parsed)));
}

absl::StatusOr<std::string> ChatTemplate::Render(
    const nlohmann::ordered_json& variables) const {
  const auto messages = variables.find("messages");
  if (messages == variables.end() || !messages->is_array() ||
      messages->empty()) {
    return Invalid("`messages` must list at least one message");
  }
  const NamedTemplates& templates = parsed_->templates;
  const bool has_tools =
      variables.contains("tools") && !variables["tools"].is_null();
  const auto chosen = templates.find(
      has_tools && templates.contains("tool_use") ? "tool_use" : "default");
  if (chosen == templates.end()) {
    return Invalid("the model's only chat template is for requests with tools");
  }
  return WithContext(
      chosen->second.Render([&](jinja::Context& context) -> const jinja::Dict& {
        return MakeVariables(context, parsed_->tokens, variables);
      }),
      "chat template");
}

}  // namespace lockstep
