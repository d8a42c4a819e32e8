#include "services/backends/sendable.h"

#include <string>

#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"

namespace lockstep {
namespace {

template <typename... Texts>
bool AllUtf8(const Texts&... texts) {
  return ((tokenization::ValidUtf8Length(texts) == texts.size()) && ...);
}

absl::Status CheckPromptText(const std::string& text) {
  if (AllUtf8(text)) return absl::OkStatus();
  return Invalid("the prompt: the text is not valid UTF-8 at byte %d",
                 tokenization::ValidUtf8Length(text));
}

absl::Status CheckConversationIsUtf8(const std::vector<Message>& messages,
                                     const std::vector<Tool>& tools,
                                     const std::string& kwargs_json) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const Message& turn = messages[i];
    bool valid = AllUtf8(turn.role, turn.content, turn.reasoning,
                         turn.tool_call_id, turn.name);
    for (const ToolCall& call : turn.tool_calls) {
      valid = valid && AllUtf8(call.id, call.name, call.arguments_json);
    }
    if (!valid) return Invalid("messages[%d] is not valid UTF-8", i);
  }
  for (size_t i = 0; i < tools.size(); ++i) {
    const auto& [name, description, parameters_json] = tools[i];
    if (AllUtf8(name, description, parameters_json)) continue;
    return Invalid("tools[%d] is not valid UTF-8", i);
  }
  if (AllUtf8(kwargs_json)) return absl::OkStatus();
  return Invalid("template_kwargs_json is not valid UTF-8");
}

}  // namespace

absl::Status CheckSendable(const Prompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return CheckPromptText(*text);
  }
  if (!std::get<std::vector<TokenId>>(prompt).empty()) return absl::OkStatus();
  return Invalid("the prompt is empty");
}

absl::Status CheckSendable(const GenerateOptions& options, Method method) {
  RETURN_IF_ERROR(CheckOptionsApply(options, method));
  for (size_t i = 0; i < options.stop_strings.size(); ++i) {
    if (AllUtf8(options.stop_strings[i])) continue;
    return Invalid("stop_strings[%d] is not valid UTF-8", i);
  }
  return absl::OkStatus();
}

absl::Status CheckSendable(const std::vector<Message>& messages,
                           const GenerateOptions& options) {
  RETURN_IF_ERROR(CheckSendable(options, Method::kChat));
  return CheckConversationIsUtf8(messages, options.tools,
                                 options.template_kwargs_json);
}

absl::Status CheckSendable(const TokenizeInput& input,
                           const TokenizeOptions& options) {
  const std::string& kwargs = options.template_kwargs_json;
  if (const auto* text = std::get_if<std::string>(&input)) {
    RETURN_IF_ERROR(CheckPromptText(*text));
    return CheckConversationIsUtf8({}, options.tools, kwargs);
  }
  const auto& messages = std::get<std::vector<Message>>(input);
  if (messages.empty()) return Invalid("messages is empty; give at least one");
  return CheckConversationIsUtf8(messages, options.tools, kwargs);
}

}  // namespace lockstep
