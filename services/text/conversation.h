#ifndef LOCKSTEP_SERVICES_TEXT_CONVERSATION_H_
#define LOCKSTEP_SERVICES_TEXT_CONVERSATION_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/json.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/text/chat_template.h"

namespace lockstep {

// A view of all that a request gives a chat template.
struct Conversation {
  std::span<const Message> messages;
  std::span<const Tool> tools;
  bool add_generation_prompt = true;
  std::optional<bool> enable_thinking;
  std::string_view template_kwargs_json;
  int max_json_depth = kMaxJsonDepth;
};

// Renders it from variables of the shape that transformers' templates expect.
// Errors blame their field.
absl::StatusOr<std::string> RenderConversation(
    const ChatTemplate& chat_template, const Conversation& conversation);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_CONVERSATION_H_
