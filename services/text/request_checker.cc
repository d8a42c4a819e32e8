#include "services/text/request_checker.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/json.h"
#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"
#include "services/text/generation_config.h"
#include "services/text/prompt_images.h"
#include "services/text/request_error.h"
#include "services/text/request_id.h"
#include "services/text/request_size.h"

namespace lockstep {
namespace {

// Text averages about 4 bytes a token, so only text that cannot fit is refused.
constexpr size_t kMaxBytesPerContextToken = 32;
constexpr size_t kPromptBytesAlwaysAllowed = 64 << 10;
constexpr size_t kTextBytesAlwaysAllowed = 1 << 20;

constexpr std::array<const char*, 4> kRoles = {"system", "user", "assistant",
                                               "tool"};

// Refuses the first field that is set.
absl::Status RefuseAny(
    std::initializer_list<std::pair<const char*, bool>> fields,
    const char* reason) {
  for (const auto& [field, is_set] : fields) {
    if (is_set) return Blame(field, Invalid("%s %s", field, reason));
  }
  return absl::OkStatus();
}

bool AreUtf8(std::initializer_list<std::string_view> texts) {
  return std::ranges::all_of(
      texts, [](std::string_view text) { return tokenization::IsUtf8(text); });
}

bool MessageIsUtf8(const Message& message) {
  return AreUtf8({message.role, message.content, message.reasoning,
                  message.tool_call_id, message.name}) &&
         std::ranges::all_of(message.tool_calls, [](const ToolCall& call) {
           return AreUtf8({call.id, call.name, call.arguments_json});
         });
}

absl::Status CheckCounts(const GenerateOptions& options) {
  const int max_tokens = options.max_tokens.value_or(0);
  for (const auto& [field, count] :
       {std::pair{"max_tokens", max_tokens},
        {"min_tokens", options.min_tokens},
        {"thinking_budget", options.thinking_budget}}) {
    if (count >= 0) continue;
    return Blame(field, Invalid("%s must be 0 or more, not %d", field, count));
  }
  if (max_tokens > 0 && options.min_tokens > max_tokens) {
    return Blame("min_tokens",
                 Invalid("min_tokens is %d, more than the %d of max_tokens",
                         options.min_tokens, max_tokens));
  }
  for (const auto& [field, count] :
       {std::pair{"logprobs", options.logprobs.value_or(0)},
        {"prompt_logprobs", options.prompt_logprobs.value_or(0)}}) {
    if (count >= 0 && count <= kMaxTopLogprobs) continue;
    return Blame(field, Invalid("%s must be from 0 to %d, not %d", field,
                                kMaxTopLogprobs, count));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOptionsApply(const GenerateOptions& options, Method method) {
  RETURN_IF_ERROR(Blame("request_id", CheckRequestId(options.request_id)));
  if (method != Method::kChat) {
    RETURN_IF_ERROR(RefuseAny(
        {{"enable_thinking", options.enable_thinking.has_value()},
         {"tools", !options.tools.empty()},
         {"tool_use", options.tool_use != ToolUse::kAuto},
         {"template_kwargs_json", !options.template_kwargs_json.empty()}},
        "is for Chat alone"));
  }
  if (method != Method::kClassify) {
    return RefuseAny({{"logits", options.logits}}, "is for Classify alone");
  }
  if (options.max_tokens > 1) {
    return Blame("max_tokens",
                 Invalid("max_tokens may be at most 1 for Classify, not %d",
                         options.max_tokens.value_or(0)));
  }
  return RefuseAny({{"stop_tokens", !options.stop_tokens.empty()},
                    {"stop_strings", !options.stop_strings.empty()},
                    {"min_tokens", options.min_tokens != 0},
                    {"ignore_eos", options.ignore_eos},
                    {"repeat_penalty", options.repeat_penalty > 1},
                    {"presence_penalty", options.presence_penalty != 0},
                    {"frequency_penalty", options.frequency_penalty != 0},
                    {"prompt_logprobs", options.prompt_logprobs.has_value()},
                    {"trace_token_phases", options.trace_token_phases},
                    {"thinking", options.thinking != Thinking::kShow},
                    {"thinking_budget", options.thinking_budget != 0}},
                   "does not apply to Classify, which gives one token");
}

absl::Status CheckConversationIsUtf8(const std::vector<Message>& messages,
                                     const std::vector<Tool>& tools,
                                     const std::string& kwargs_json) {
  for (size_t i = 0; i < messages.size(); ++i) {
    if (MessageIsUtf8(messages[i])) continue;
    return Blame("messages", Invalid("messages[%d] is not valid UTF-8", i));
  }
  for (size_t i = 0; i < tools.size(); ++i) {
    const auto& [name, description, parameters_json] = tools[i];
    if (AreUtf8({name, description, parameters_json})) continue;
    return Blame("tools", Invalid("tools[%d] is not valid UTF-8", i));
  }
  return RefuseAny({{"template_kwargs_json", !AreUtf8({kwargs_json})}},
                   "is not valid UTF-8");
}

absl::Status RequestChecker::CheckOptions(const GenerateOptions& options,
                                          Method method) const {
  RETURN_IF_ERROR(CheckOptionsApply(options, method));
  RETURN_IF_ERROR(CheckSamplingParams(ChooseSampling(options, {})));
  RETURN_IF_ERROR(CheckCounts(options));
  RETURN_IF_ERROR(CheckTokenLists(options));
  return Blame("stop_strings", CheckStopStrings(options.stop_strings));
}

absl::Status RequestChecker::CheckPromptCount(size_t prompts) const {
  if (prompts == 0) {
    return Blame("prompts", Invalid("prompts is empty; give at least one"));
  }
  if (std::cmp_less_equal(prompts, limits_.max_prompts)) {
    return absl::OkStatus();
  }
  return Blame("prompts", TooLarge(absl::StrFormat(
                              "the call has %d prompts, over the limit of %d "
                              "(--max-prompts)",
                              prompts, limits_.max_prompts)));
}

absl::Status RequestChecker::CheckPrompt(const Prompt& prompt) const {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return CheckPromptBytes("prompt", text->size());
  }
  const auto& ids = std::get<std::vector<TokenId>>(prompt);
  RETURN_IF_ERROR(CheckPromptTokens("prompt_ids", ids.size()));
  return CheckInVocabulary("prompt_ids", ids);
}

absl::Status RequestChecker::CheckChat(const std::vector<Message>& messages,
                                       const GenerateOptions& options) const {
  RETURN_IF_ERROR(CheckOptions(options, Method::kChat));
  if (std::ssize(messages) >= context_length_) {
    return Blame("messages",
                 PastContext(absl::StrFormat(
                     "%d messages cannot fit in a context of %d tokens",
                     messages.size(), context_length_)));
  }
  RETURN_IF_ERROR(CheckPromptBytes(
      "messages", TextSize(messages) + TextSize(options.tools) +
                      options.template_kwargs_json.size()));
  return CheckConversation(messages, options.tools,
                           options.template_kwargs_json);
}

absl::Status RequestChecker::CheckTokenize(
    const TokenizeInput& input, const TokenizeOptions& options) const {
  if (const auto* text = std::get_if<std::string>(&input)) {
    RETURN_IF_ERROR(RefuseAny(
        {{"add_generation_prompt", !options.add_generation_prompt},
         {"enable_thinking", options.enable_thinking.has_value()},
         {"tools", !options.tools.empty()},
         {"template_kwargs_json", !options.template_kwargs_json.empty()}},
        "is for messages, not for a prompt"));
    return CheckTextBytes("prompt", text->size());
  }
  const auto& messages = std::get<std::vector<Message>>(input);
  // A template adds text to each message, even to an empty one.
  RETURN_IF_ERROR(CheckTextBytes(
      "messages", TextSize(messages) + TextSize(options.tools) +
                      options.template_kwargs_json.size() +
                      (messages.size() * kMaxBytesPerContextToken)));
  return CheckConversation(messages, options.tools,
                           options.template_kwargs_json);
}

absl::Status RequestChecker::CheckDetokenize(
    std::span<const TokenId> ids) const {
  if (ids.size() <= MaxTextBytes()) return CheckInVocabulary("ids", ids);
  return Blame("ids",
               TooLarge(absl::StrFormat("ids has %d ids, over the limit of %d",
                                        ids.size(), MaxTextBytes())));
}

absl::Status RequestChecker::CheckPromptBytes(const char* field,
                                              size_t bytes) const {
  if (bytes <= MaxPromptBytes()) return absl::OkStatus();
  return Blame(field, PastContext(absl::StrFormat(
                          "the prompt has %d bytes, over the limit of %d for a "
                          "context of %d tokens; shorten it",
                          bytes, MaxPromptBytes(), context_length_)));
}

absl::Status RequestChecker::CheckPromptTokens(const char* field,
                                               size_t tokens) const {
  if (tokens == 0) return Blame(field, Invalid("the prompt is empty"));
  if (std::cmp_less(tokens, context_length_)) return absl::OkStatus();
  return Blame(field, PastContext(absl::StrFormat(
                          "the prompt has %d tokens, but the context holds %d, "
                          "at least 1 of them for the answer; shorten it",
                          tokens, context_length_)));
}

absl::Status RequestChecker::CheckTextBytes(const char* field,
                                            size_t bytes) const {
  if (bytes <= MaxTextBytes()) return absl::OkStatus();
  return Blame(field, TooLarge(absl::StrFormat(
                          "the text of %s is over the limit of %d bytes; send "
                          "it in parts",
                          field, MaxTextBytes())));
}

absl::Status RequestChecker::CheckInVocabulary(
    const char* field, std::span<const TokenId> tokens) const {
  const auto stray = std::ranges::find_if_not(tokens, [this](TokenId token) {
    return token >= 0 && token < vocab_size_;
  });
  if (stray == tokens.end()) return absl::OkStatus();
  return Blame(field,
               Invalid("%s holds id %d, but the model's ids run from 0 to %d",
                       field, *stray, vocab_size_ - 1));
}

absl::Status RequestChecker::CheckBiasedTokens(size_t tokens) {
  if (tokens <= kMaxBiasedTokens) return absl::OkStatus();
  return Blame("logit_bias",
               TooLarge(absl::StrFormat("logit_bias and suppress_tokens have "
                                        "%d ids, over the limit of %d",
                                        tokens, kMaxBiasedTokens)));
}

absl::Status RequestChecker::CheckTokenLists(
    const GenerateOptions& options) const {
  if (options.stop_tokens.size() > kMaxStopTokens) {
    return Blame("stop_tokens",
                 Invalid("stop_tokens has %d ids, over the limit of %d",
                         options.stop_tokens.size(), kMaxStopTokens));
  }
  RETURN_IF_ERROR(CheckInVocabulary("stop_tokens", options.stop_tokens));

  std::span<const TokenId> suppressed;
  if (options.suppress_tokens) suppressed = *options.suppress_tokens;
  RETURN_IF_ERROR(
      CheckBiasedTokens(options.logit_bias.size() + suppressed.size()));
  RETURN_IF_ERROR(CheckInVocabulary("suppress_tokens", suppressed));
  for (const auto& [token, bias] : options.logit_bias) {
    RETURN_IF_ERROR(CheckInVocabulary("logit_bias", {&token, 1}));
    if (std::isnan(bias) || bias == std::numeric_limits<float>::infinity()) {
      return Blame("logit_bias",
                   Invalid("logit_bias of id %d must be a finite number or "
                           "-infinity, not %g",
                           token, bias));
    }
  }
  return absl::OkStatus();
}

absl::Status RequestChecker::CheckStopStrings(
    const std::vector<std::string>& strings) const {
  if (std::ssize(strings) > limits_.max_stop_strings) {
    return TooLarge(
        absl::StrFormat("stop_strings has %d strings, over the limit of %d "
                        "(--max-stop-strings)",
                        strings.size(), limits_.max_stop_strings));
  }
  for (size_t i = 0; i < strings.size(); ++i) {
    const std::string& text = strings[i];
    if (std::ssize(text) > limits_.max_stop_string_bytes) {
      return TooLarge(
          absl::StrFormat("stop_strings[%d] has %d bytes, over the limit of %d "
                          "(--max-stop-string-bytes)",
                          i, text.size(), limits_.max_stop_string_bytes));
    }
    if (text.empty()) return Invalid("stop_strings[%d] is empty", i);
    // Such a string could match within a character.
    if (!AreUtf8({text})) {
      return Invalid("stop_strings[%d] is not valid UTF-8", i);
    }
  }
  return absl::OkStatus();
}

absl::Status RequestChecker::CheckMessage(const Message& message,
                                          size_t index) const {
  if (std::ranges::find(kRoles, message.role) == kRoles.end()) {
    return Invalid("messages[%d].role must be one of %s, not \"%s\"", index,
                   absl::StrJoin(kRoles, ", "),
                   absl::CHexEscape(message.role.substr(0, 40)));
  }
  if (!message.tool_calls.empty() && message.role != "assistant") {
    return Invalid("messages[%d].tool_calls: only the assistant calls tools",
                   index);
  }
  for (size_t i = 0; i < message.tool_calls.size(); ++i) {
    const ToolCall& call = message.tool_calls[i];
    const std::string path =
        absl::StrFormat("messages[%d].tool_calls[%d]", index, i);
    if (call.name.empty()) return Invalid("%s.name is empty", path);
    RETURN_IF_ERROR(CheckDepth(call.arguments_json, path + ".arguments_json"));
  }
  return absl::OkStatus();
}

absl::Status RequestChecker::CheckConversation(
    const std::vector<Message>& messages, const std::vector<Tool>& tools,
    const std::string& kwargs_json) const {
  if (messages.empty()) {
    return Blame("messages", Invalid("messages is empty; give at least one"));
  }
  RETURN_IF_ERROR(CheckConversationIsUtf8(messages, tools, kwargs_json));
  for (size_t i = 0; i < messages.size(); ++i) {
    RETURN_IF_ERROR(Blame("messages", CheckMessage(messages[i], i)));
  }
  RETURN_IF_ERROR(CheckImageLists(messages, accepts_images_));
  for (size_t i = 0; i < tools.size(); ++i) {
    if (tools[i].name.empty()) {
      return Blame("tools", Invalid("tools[%d].name is empty", i));
    }
    RETURN_IF_ERROR(Blame(
        "tools", CheckDepth(tools[i].parameters_json,
                            absl::StrFormat("tools[%d].parameters_json", i))));
  }
  return Blame("template_kwargs_json",
               CheckDepth(kwargs_json, "template_kwargs_json"));
}

absl::Status RequestChecker::CheckDepth(const std::string& json,
                                        const std::string& path) const {
  if (!NestsDeeperThan(json, limits_.max_json_depth)) return absl::OkStatus();
  return TooLarge(
      absl::StrFormat("%s nests deeper than %d levels (--max-json-depth)", path,
                      limits_.max_json_depth));
}

size_t RequestChecker::MaxPromptBytes() const {
  return std::max(kPromptBytesAlwaysAllowed,
                  kMaxBytesPerContextToken * context_length_);
}

size_t RequestChecker::MaxTextBytes() const {
  return std::max(kTextBytesAlwaysAllowed, MaxPromptBytes());
}

}  // namespace lockstep
