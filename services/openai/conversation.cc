#include "services/openai/conversation.h"

#include <utility>

#include "services/openai/data_url.h"
#include "services/text/request_limits.h"

namespace lockstep::openai {
namespace {

struct ConversationQuotas {
  Quota messages = {"messages", kMaxConversationItems};
  Quota parts = {"content parts", kMaxConversationItems};
  Quota calls = {"tool calls", kMaxConversationItems};
  Quota tools = {"tools", kMaxConversationItems};
};

std::string RequiredString(const Field& field) {
  return field.Required().String().value_or("");
}

// OpenAI's object, or the bare URL that some clients send.
std::string ReadImageUrl(const Field& image) {
  const bool bare = image.Required().json().is_string();
  if (!bare) {
    // They choose between resolutions, and a model here has only one.
    const std::string detail = image["detail"].String().value_or("auto");
    if (detail != "auto" && detail != "low" && detail != "high" &&
        detail != "original") {
      image["detail"].RefuseValue(R"("auto", "low", "high" or "original")");
    }
  }
  const Field url = bare ? image : image["url"];
  absl::StatusOr<std::string> file = DecodeDataUrl(RequiredString(url));
  if (file.ok()) return *std::move(file);
  url.Refuse(std::string(file.status().message()));
  return "";
}

std::string ReadTextPart(const Field& part) {
  if (part.json().is_string()) return RequiredString(part);
  const std::string type = RequiredString(part["type"]);
  if (type == "text" || type == "refusal") return RequiredString(part[type]);
  part["type"].RefuseValue(R"("text" or "image_url")");
  return "";
}

// Neighbouring text parts are joined by line breaks, as in vLLM.
void ReadContent(const Field& content, Quota& parts, Message& message) {
  if (!content.json().is_array()) {
    message.content = content.String().value_or("");
    return;
  }
  bool after_text = false;
  content.ForEach(parts, [&](const Field& part) {
    const bool is_image =
        part.json().is_object() && part["type"].json() == "image_url";
    if (is_image) {
      message.images.push_back(ReadImageUrl(part["image_url"]));
      message.image_offsets.push_back(
          static_cast<uint32_t>(message.content.size()));
    } else {
      if (after_text) message.content += '\n';
      message.content += ReadTextPart(part);
    }
    after_text = !is_image;
  });
}

// The `function` of a tool or of a call.
Field FunctionOf(const Field& holder) {
  if (holder["type"].String().value_or("function") != "function") {
    holder["type"].RefuseValue(R"("function")");
  }
  return holder["function"].Required();
}

ToolCall ReadToolCall(const Field& call) {
  const Field function = FunctionOf(call);
  const Field arguments = function["arguments"];
  std::string json = arguments.json().is_object()
                         ? Dump(arguments.json())
                         : arguments.String().value_or("");
  return {.id = call["id"].String().value_or(""),
          .name = RequiredString(function["name"]),
          .arguments_json = json.empty() ? "{}" : std::move(json)};
}

Message ReadMessage(const Field& turn, ConversationQuotas& quotas) {
  Message message = {.role = RequiredString(turn["role"]),
                     .reasoning = turn["reasoning_content"].String().value_or(
                         turn["reasoning"].String().value_or("")),
                     .tool_call_id = turn["tool_call_id"].String().value_or(""),
                     .name = turn["name"].String().value_or("")};
  ReadContent(turn["content"], quotas.parts, message);
  if (message.role == "developer") message.role = "system";
  if (message.role == "user") turn["content"].Required();
  turn["tool_calls"].ForEach(quotas.calls, [&](const Field& call) {
    message.tool_calls.push_back(ReadToolCall(call));
  });
  for (const char* key : {"audio", "function_call", "images"}) {
    if (turn[key].given()) turn[key].Refuse("is not supported");
  }
  // Mistral's and DeepSeek's way to have the model continue a turn.
  if (turn["prefix"].Bool().value_or(false)) {
    turn["prefix"].Refuse(
        "is not supported, except as false; to continue a text, use "
        "/v1/completions");
  }
  return message;
}

Tool ReadTool(const Field& tool) {
  const Field function = FunctionOf(tool);
  if (function["strict"].Bool().value_or(false)) {
    function["strict"].Refuse(
        "is not supported, except as false: nothing holds the model to the "
        "schema");
  }
  const Json* parameters = function["parameters"].Object();
  return {.name = RequiredString(function["name"]),
          .description = function["description"].String().value_or(""),
          .parameters_json = parameters == nullptr ? "" : Dump(*parameters)};
}

std::optional<bool> ReadThinkingSwitch(const Field& enable,
                                       const Field& effort) {
  if (!effort.given()) return enable.Bool();
  if (effort.json() != "none") {
    effort.Refuse(R"(is not supported, except as "none"; to limit the )"
                  "thoughts, set thinking_token_budget");
  } else if (enable.Bool().value_or(false)) {
    effort.Refuse(
        R"(is "none", but chat_template_kwargs.enable_thinking is true)");
  }
  return false;
}

}  // namespace

Conversation ReadConversation(RequestBody& body) {
  Conversation conversation;
  ConversationQuotas quotas;
  body["messages"].Required().ForEach(quotas.messages, [&](const Field& turn) {
    conversation.messages.push_back(ReadMessage(turn, quotas));
  });
  body["tools"].ForEach(quotas.tools, [&](const Field& tool) {
    conversation.tools.push_back(ReadTool(tool));
  });
  const Field kwargs = body["chat_template_kwargs"];
  conversation.enable_thinking =
      ReadThinkingSwitch(kwargs["enable_thinking"], body["reasoning_effort"]);
  if (const Json* all = kwargs.Object()) {
    Json rest = *all;
    rest.erase("enable_thinking");
    if (!rest.empty()) conversation.template_kwargs_json = Dump(rest);
  }
  return conversation;
}

}  // namespace lockstep::openai
