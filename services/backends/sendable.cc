#include "services/backends/sendable.h"

#include <string>
#include <string_view>

#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"

namespace lockstep {
namespace {

absl::Status CheckFieldIsUtf8(std::string_view field, std::string_view text) {
  const size_t valid = tokenization::ValidUtf8Length(text);
  if (valid == text.size()) return absl::OkStatus();
  return Invalid("%s: the text is not valid UTF-8 at byte %d", field, valid);
}

template <typename Options>
absl::Status CheckTemplateInputs(const Options& options) {
  for (const Tool& tool : options.tools) {
    for (const std::string* text :
         {&tool.name, &tool.description, &tool.parameters_json}) {
      RETURN_IF_ERROR(CheckFieldIsUtf8("tools", *text));
    }
  }
  return CheckFieldIsUtf8("template_kwargs_json", options.template_kwargs_json);
}

}  // namespace

absl::Status CheckSendable(const Prompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return CheckFieldIsUtf8("the prompt", *text);
  }
  if (!std::get<std::vector<TokenId>>(prompt).empty()) return absl::OkStatus();
  return Invalid("the prompt is empty");
}

absl::Status CheckSendable(const std::vector<Message>& messages) {
  if (messages.empty()) return Invalid("messages is empty; give at least one");
  for (const Message& message : messages) {
    for (const std::string* text :
         {&message.role, &message.content, &message.reasoning,
          &message.tool_call_id, &message.name}) {
      RETURN_IF_ERROR(CheckFieldIsUtf8("messages", *text));
    }
    for (const ToolCall& call : message.tool_calls) {
      for (const std::string* text :
           {&call.id, &call.name, &call.arguments_json}) {
        RETURN_IF_ERROR(CheckFieldIsUtf8("messages", *text));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSendable(const TokenizeInput& input) {
  if (const auto* text = std::get_if<std::string>(&input)) {
    return CheckFieldIsUtf8("the prompt", *text);
  }
  return CheckSendable(std::get<std::vector<Message>>(input));
}

absl::Status CheckSendable(const TokenizeOptions& options) {
  return CheckTemplateInputs(options);
}

absl::Status CheckSendable(const GenerateOptions& options) {
  for (const std::string& stop : options.stop_strings) {
    RETURN_IF_ERROR(CheckFieldIsUtf8("stop_strings", stop));
  }
  return CheckTemplateInputs(options);
}

absl::Status CheckSendableWithoutChat(const GenerateOptions& options) {
  if (!options.tools.empty() || options.tool_use != ToolUse::kAuto ||
      !options.template_kwargs_json.empty()) {
    return Invalid(
        "tools, tool_use and template_kwargs_json are for Chat alone");
  }
  return CheckSendable(options);
}

}  // namespace lockstep
