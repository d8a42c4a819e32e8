#ifndef LOCKSTEP_SERVICES_OPENAI_CONVERSATION_H_
#define LOCKSTEP_SERVICES_OPENAI_CONVERSATION_H_

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "core/text_model.h"
#include "services/openai/request_body.h"

namespace lockstep::openai {

// What a chat template is given.
struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  std::optional<bool> enable_thinking;
  std::string template_kwargs_json;
};

// Reads `messages`, `tools`, `chat_template_kwargs` and `reasoning_effort`.
Conversation ReadConversation(RequestBody& body);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_CONVERSATION_H_
