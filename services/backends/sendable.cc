#include "services/backends/sendable.h"

#include <string>

#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"

namespace lockstep {
namespace {

absl::Status CheckPromptText(const std::string& text) {
  const size_t valid = tokenization::ValidUtf8Length(text);
  if (valid == text.size()) return absl::OkStatus();
  return Invalid("the prompt: the text is not valid UTF-8 at byte %d", valid);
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
    const std::string& text = options.stop_strings[i];
    if (tokenization::IsUtf8(text)) continue;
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
