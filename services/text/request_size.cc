#include "services/text/request_size.h"

#include <algorithm>
#include <cstdint>
#include <string>

namespace lockstep {
namespace {

constexpr size_t kMapNodeBytes = 48;
// Room for ordinary options, which the limit on open requests bounds.
constexpr size_t kSmallOptionBytes = 4 << 10;

size_t ToolBytes(const std::vector<Tool>& tools) {
  return TextSize(tools) + (tools.size() * sizeof(Tool));
}

}  // namespace

size_t TextSize(const std::vector<Message>& messages) {
  size_t bytes = 0;
  for (const Message& message : messages) {
    bytes += message.content.size() + message.reasoning.size() +
             message.tool_call_id.size() + message.name.size();
    for (const ToolCall& call : message.tool_calls) {
      bytes += call.id.size() + call.name.size() + call.arguments_json.size();
    }
  }
  return bytes;
}

size_t TextSize(const std::vector<Tool>& tools) {
  size_t bytes = 0;
  for (const auto& [name, description, parameters_json] : tools) {
    bytes += name.size() + description.size() + parameters_json.size();
  }
  return bytes;
}

size_t ByteSize(const Prompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return text->size();
  return std::get<std::vector<TokenId>>(prompt).size() * sizeof(TokenId);
}

size_t ByteSize(const std::vector<Message>& messages) {
  size_t bytes = TextSize(messages);
  for (const Message& message : messages) {
    bytes += sizeof(Message) + (message.tool_calls.size() * sizeof(ToolCall));
    for (const std::string& file : message.images) bytes += file.size();
  }
  return bytes;
}

size_t ByteSize(const TokenizeInput& input, const TokenizeOptions& options) {
  const auto* text = std::get_if<std::string>(&input);
  return kRequestOverheadBytes + ToolBytes(options.tools) +
         options.template_kwargs_json.size() +
         (text ? text->size()
               : ByteSize(std::get<std::vector<Message>>(input)));
}

size_t ByteSize(const GenerateOptions& options, size_t requests) {
  const size_t suppressed =
      options.suppress_tokens ? options.suppress_tokens->size() : 0;
  size_t shared = ToolBytes(options.tools) +
                  options.template_kwargs_json.size() +
                  (options.logit_bias.size() * kMapNodeBytes) +
                  (suppressed * sizeof(TokenId));
  for (const std::string& text : options.stop_strings) {
    shared += sizeof(std::string) + text.size();
  }
  const size_t each =
      kRequestOverheadBytes + (options.stop_tokens.size() * sizeof(TokenId)) +
      ((options.logit_bias.size() + suppressed) * sizeof(TokenBias));
  return shared + (requests * each);
}

size_t LargeOptionBytes(const GenerateOptions& options,
                        const EngineRequest& shared, size_t requests) {
  size_t bytes = requests * ((shared.stop_tokens.size() * sizeof(TokenId)) +
                             (shared.logit_bias.size() * sizeof(TokenBias)));
  // The requests share the stop strings, which have a table entry for a byte.
  for (const std::string& text : options.stop_strings) {
    bytes += text.size() * (1 + sizeof(uint32_t));
  }
  return bytes - std::min(bytes, requests * kSmallOptionBytes);
}

}  // namespace lockstep
