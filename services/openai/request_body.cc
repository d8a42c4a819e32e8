#include "services/openai/request_body.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/json.h"
#include "core/status_macros.h"
#include "services/text/request_error.h"
#include "services/text/request_limits.h"

namespace lockstep::openai {
namespace {

// No value of these changes an answer.
constexpr auto kHarmlessFields = std::to_array<std::string_view>(
    {"metadata", "prediction", "prompt_cache_key", "prompt_cache_options",
     "prompt_cache_retention", "request_id", "safety_identifier",
     "service_tier", "session_id", "store", "user"});

// Features of OpenAI or vLLM that we lack, with the value that turns each off.
const Json& NeutralValues() {
  static const Json kValues = *ParseOrderedJson(R"({
    "add_generation_prompt": true,
    "bad_words": [],
    "continue_final_message": false,
    "documents": [],
    "echo": false,
    "function_call": "none",
    "functions": [],
    "include_stop_str_in_output": false,
    "length_penalty": 1,
    "logits_processors": [],
    "modalities": ["text"],
    "priority": 0,
    "response_format": {"type": "text"},
    "return_token_ids": false,
    "return_tokens_as_token_ids": false,
    "skip_special_tokens": true,
    "spaces_between_special_tokens": true,
    "suffix": "",
    "use_beam_search": false,
    "verbosity": "medium"
  })",
                                                kMaxJsonDepth);
  return kValues;
}

void CheckUnasked(const std::string& name, const Field& field) {
  if (!field.given() || std::ranges::count(kHarmlessFields, name) > 0) return;
  const auto neutral = NeutralValues().find(name);
  if (neutral == NeutralValues().end()) {
    field.Refuse("is not supported on this route; leave it out");
  } else if (*neutral != field.json()) {
    field.Refuse("is not supported, except as " + Dump(*neutral));
  }
}

}  // namespace

absl::StatusOr<RequestBody> RequestBody::Parse(std::string_view text,
                                               int max_depth) {
  // Room for the most messages that a request may have.
  constexpr size_t kMaxParts = size_t{8} * kMaxConversationItems;
  if (CountStringsAndContainers(text) > kMaxParts) {
    return TooLarge(
        absl::StrFormat("the request's body holds over the limit of %d "
                        "strings, arrays and objects",
                        kMaxParts));
  }
  absl::StatusOr<Json> json = ParseOrderedJson(text, max_depth);
  if (absl::IsResourceExhausted(json.status())) {
    return TooLarge(
        absl::StrFormat("the request's body nests deeper than the limit of %d "
                        "levels (--max-json-depth)",
                        max_depth));
  }
  RETURN_IF_ERROR(WithContext(json.status(), "the request's body"));
  if (!json->is_object()) {
    return Invalid("the request's body must be a JSON object");
  }
  return RequestBody(*std::move(json));
}

Field RequestBody::operator[](std::string_view name) {
  asked_.push_back(name);
  const auto found = object_.find(name);
  return {found == object_.end() ? nullptr : &*found, std::string(name),
          first_error_};
}

absl::Status RequestBody::Finish() {
  constexpr size_t kMaxQuotedNameBytes = 100;
  for (const auto& [name, value] : object_.get_ref<const Json::object_t&>()) {
    if (!first_error_.ok()) break;
    if (std::ranges::count(asked_, name) > 0) continue;
    CheckUnasked(
        name, Field(&value, name.substr(0, kMaxQuotedNameBytes), first_error_));
  }
  return first_error_;
}

}  // namespace lockstep::openai
