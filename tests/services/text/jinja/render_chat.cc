// Renders chat templates for the Python tests. Each line of standard input is a
// JSON request, {"files": {name: text}, "variables": {...}}, and each line of
// output is its answer, {"text": ...} or {"code": ..., "error": ...}. With
// "as_request", the variables first become what a client of Chat() would send.

#include <pthread.h>

#include <cstddef>
#include <iostream>
#include <string>
#include <vector>

#include "core/logging.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"
#include "services/text/chat_template.h"
#include "services/text/conversation.h"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

// The stack that the bounds promise to fit. ASan's frames are far larger.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kStackBytes = size_t{8} << 20;
#else
constexpr size_t kStackBytes = size_t{512} << 10;
#endif

absl::StatusOr<std::string> RenderAsRequest(const ChatTemplate& chat_template,
                                            Json variables) {
  std::vector<Message> messages;
  for (const Json& given : variables.at("messages")) {
    messages.push_back({.role = given.at("role"),
                        .content = given.at("content"),
                        .reasoning = given.value("reasoning_content", ""),
                        .tool_call_id = given.value("tool_call_id", "")});
    for (const Json& call : given.value("tool_calls", Json())) {
      const Json& function = call.at("function");
      messages.back().tool_calls.push_back({call.at("id"), function.at("name"),
                                            function.at("arguments").dump()});
    }
  }
  std::vector<Tool> tools;
  for (const Json& tool : variables["tools"]) {
    const Json& function = tool.at("function");
    tools.push_back({function.at("name"), function.at("description"),
                     function.at("parameters").dump()});
  }
  variables.erase("messages");
  variables.erase("tools");
  return RenderConversation(chat_template,
                            {.messages = messages,
                             .tools = tools,
                             .template_kwargs_json = variables.dump()});
}

absl::StatusOr<std::string> RenderRequest(const Json& request) {
  const Json& files = request.at("files");
  const TextAssets assets = {
      .tokenizer_config_json = files.value("tokenizer_config.json", ""),
      .special_tokens_map_json = files.value("special_tokens_map.json", ""),
      .chat_template_jinja = files.value("chat_template.jinja", ""),
  };
  ASSIGN_OR_RETURN(const auto chat_template, ChatTemplate::Load(assets));
  if (request.value("as_request", false)) {
    return RenderAsRequest(*chat_template, request.at("variables"));
  }
  return chat_template->Render(request.at("variables"));
}

void* AnswerRequests(void* /*unused*/) {
  for (std::string line; std::getline(std::cin, line);) {
    const absl::StatusOr<std::string> text = RenderRequest(Json::parse(line));
    Json answer;
    if (text.ok()) {
      answer["text"] = *text;
    } else {
      answer["code"] = absl::StatusCodeToString(text.status().code());
      answer["error"] = std::string(text.status().message());
    }
    std::cout << answer.dump() << '\n' << std::flush;
  }
  return nullptr;
}

}  // namespace
}  // namespace lockstep

int main() {
  std::ios::sync_with_stdio(false);
  pthread_attr_t attributes;
  pthread_t thread = {};
  CHECK(pthread_attr_init(&attributes) == 0);
  CHECK(pthread_attr_setstacksize(&attributes, lockstep::kStackBytes) == 0);
  CHECK(pthread_create(&thread, &attributes, lockstep::AnswerRequests,
                       nullptr) == 0);
  CHECK(pthread_join(thread, nullptr) == 0);
  return 0;
}
