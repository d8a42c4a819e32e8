#include "services/text/conversation.h"

#include <array>
#include <utility>

#include "core/status_macros.h"
#include "nlohmann/json.hpp"
#include "services/text/request_error.h"

namespace lockstep {
namespace {

using OrderedJson = nlohmann::ordered_json;

// The request's own fields set the first three. The rest are arguments of
// transformers' apply_chat_template(), which no template would read.
constexpr std::array<const char*, 6> kReservedVariables = {
    "messages",      "tools",    "add_generation_prompt",
    "chat_template", "tokenize", "continue_final_message"};

// Empty text counts as an empty object.
absl::StatusOr<OrderedJson> ParseObjectField(std::string_view text,
                                             int max_depth, const char* field,
                                             const std::string& path) {
  if (text.empty()) return OrderedJson::object();
  absl::StatusOr<OrderedJson> json = ParseOrderedJson(text, max_depth);
  if (!json.ok()) return Blame(field, WithContext(json.status(), path));
  if (json->is_object()) return json;
  return Blame(field, Invalid("%s must be a JSON object", path));
}

// Templates test whether a key is there, so an empty one is left out.
void SetUnlessEmpty(const char* key, const std::string& text,
                    OrderedJson& object) {
  if (!text.empty()) object[key] = text;
}

OrderedJson AsFunction(const std::string& id, OrderedJson function) {
  OrderedJson object;
  SetUnlessEmpty("id", id, object);
  object["type"] = "function";
  object["function"] = std::move(function);
  return object;
}

// A string, or with images a list of typed parts.
OrderedJson ContentVariable(const Message& message) {
  if (message.images.empty()) return message.content;
  OrderedJson parts = OrderedJson::array();
  size_t start = 0;
  const auto add_text_up_to = [&](size_t end) {
    if (end == start) return;
    parts.push_back({{"type", "text"},
                     {"text", message.content.substr(start, end - start)}});
    start = end;
  };
  for (size_t i = 0; i < message.images.size(); ++i) {
    if (!message.image_offsets.empty())
      add_text_up_to(message.image_offsets[i]);
    parts.push_back({{"type", "image"}});
  }
  add_text_up_to(message.content.size());
  return parts;
}

absl::StatusOr<OrderedJson> MessageVariable(const Conversation& conversation,
                                            size_t index) {
  const Message& message = conversation.messages[index];
  OrderedJson turn = {{"role", message.role},
                      {"content", ContentVariable(message)}};
  SetUnlessEmpty("name", message.name, turn);
  SetUnlessEmpty("reasoning_content", message.reasoning, turn);
  SetUnlessEmpty("tool_call_id", message.tool_call_id, turn);
  for (size_t i = 0; i < message.tool_calls.size(); ++i) {
    const ToolCall& call = message.tool_calls[i];
    OrderedJson function = {{"name", call.name}};
    ASSIGN_OR_RETURN(
        function["arguments"],
        ParseObjectField(
            call.arguments_json, conversation.max_json_depth, "messages",
            absl::StrFormat("messages[%d].tool_calls[%d].arguments_json", index,
                            i)));
    turn["tool_calls"].push_back(AsFunction(call.id, std::move(function)));
  }
  return turn;
}

absl::StatusOr<OrderedJson> ToolVariable(const Conversation& conversation,
                                         size_t index) {
  const Tool& tool = conversation.tools[index];
  OrderedJson function = {{"name", tool.name}};
  SetUnlessEmpty("description", tool.description, function);
  if (!tool.parameters_json.empty()) {
    ASSIGN_OR_RETURN(
        function["parameters"],
        ParseObjectField(tool.parameters_json, conversation.max_json_depth,
                         "tools",
                         absl::StrFormat("tools[%d].parameters_json", index)));
  }
  return AsFunction("", std::move(function));
}

absl::StatusOr<OrderedJson> ExtraVariables(const Conversation& conversation) {
  constexpr const char* kField = "template_kwargs_json";
  ASSIGN_OR_RETURN(
      OrderedJson variables,
      ParseObjectField(conversation.template_kwargs_json,
                       conversation.max_json_depth, kField, kField));
  for (const char* name : kReservedVariables) {
    if (!variables.contains(name)) continue;
    return Blame(kField, Invalid("%s may not set `%s`", kField, name));
  }
  if (conversation.enable_thinking) {
    const OrderedJson wanted = *conversation.enable_thinking;
    if (*variables.emplace("enable_thinking", OrderedJson(wanted)).first !=
        wanted) {
      return Blame(
          kField, Invalid("%s contradicts the option enable_thinking", kField));
    }
  }
  return variables;
}

// Gives each tool the fields that it lacks. False if none lacked any.
bool CompleteTools(OrderedJson& tools) {
  const OrderedJson no_parameters = {{"type", "object"},
                                     {"properties", OrderedJson::object()}};
  bool changed = false;
  for (OrderedJson& tool : tools) {
    changed |= tool["function"].emplace("description", "").second;
    changed |= tool["function"]
                   .emplace("parameters", OrderedJson(no_parameters))
                   .second;
  }
  return changed;
}

}  // namespace

absl::StatusOr<std::string> RenderConversation(
    const ChatTemplate& chat_template, const Conversation& conversation) {
  ASSIGN_OR_RETURN(OrderedJson variables, ExtraVariables(conversation));
  variables["add_generation_prompt"] = conversation.add_generation_prompt;
  // Adding a key moves the others, so both come before the references.
  variables["tools"] = nullptr;
  OrderedJson& messages = variables["messages"];
  OrderedJson& tools = variables["tools"];
  for (size_t i = 0; i < conversation.messages.size(); ++i) {
    ASSIGN_OR_RETURN(messages[i], MessageVariable(conversation, i));
  }
  for (size_t i = 0; i < conversation.tools.size(); ++i) {
    ASSIGN_OR_RETURN(tools[i], ToolVariable(conversation, i));
  }

  absl::StatusOr<std::string> text = chat_template.Render(variables);
  // Most templates print a tool as it was given, but some need every field.
  if (!text.ok() && CompleteTools(tools)) {
    text = chat_template.Render(variables);
  }
  if (!text.ok()) return Blame("messages", text.status());
  return text;
}

}  // namespace lockstep
