#include <string>

#include "core/json.h"
#include "core/logging.h"
#include "nlohmann/json.hpp"
#include "services/text/chat_template.h"
#include "tests/fuzz/targets.h"

namespace lockstep::testing {
namespace {

constexpr std::string_view kBeforeVariables = "\n====\n";
constexpr std::string_view kDefaultVariables = R"({
  "add_generation_prompt": true, "n": -7, "x": 2.5, "s": " Añb ß,漢\n",
  "tools": [{"function": {"name": "add", "parameters": {"a": [1, null]}}}],
  "messages": [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "1 + 1?"}]},
    {"role": "assistant", "content": null, "reasoning_content": "Hm.",
     "tool_calls": [{"function": {"name": "add", "arguments": {"a": 1}}}]}]})";

// Clients get the message, in a field that must be UTF-8.
bool Refused(const absl::Status& status) {
  CHECK(absl::IsInvalidArgument(status) || absl::IsNotFound(status));
  CHECK(IsUtf8({status.message().data(), status.message().size()}));
  return false;
}

}  // namespace

// The input is a template, then perhaps a line of ==== and its variables.
bool FuzzChatTemplate(std::string_view input) {
  const size_t end = input.find(kBeforeVariables);
  const auto variables =
      ParseOrderedJson(end == std::string_view::npos
                           ? kDefaultVariables
                           : input.substr(end + kBeforeVariables.size()),
                       kMaxJsonDepth);
  if (!variables.ok() || !variables->is_object()) return false;

  const auto chat = ChatTemplate::Load(
      {.tokenizer_config_json = R"({"bos_token": "<s>", "eos_token": "</s>"})",
       .chat_template_jinja = std::string(input.substr(0, end))});
  if (!chat.ok()) return Refused(chat.status());
  const absl::StatusOr<std::string> prompt = (*chat)->Render(*variables);
  if (!prompt.ok()) return Refused(prompt.status());
  CHECK(IsUtf8(*prompt));
  return true;
}

}  // namespace lockstep::testing
