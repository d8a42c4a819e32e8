#ifndef LOCKSTEP_SERVICES_OPENAI_COMPLETION_REQUEST_H_
#define LOCKSTEP_SERVICES_OPENAI_COMPLETION_REQUEST_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/text_model.h"
#include "services/front/front_options.h"

namespace lockstep::openai {

enum class CompletionKind { kText, kChat };

// The form in which a client wants its answer.
struct AnswerForm {
  CompletionKind kind = CompletionKind::kText;
  int choices_per_prompt = 1;
  bool stream = false;
  bool usage_at_end = false;
  bool usage_in_every_event = false;
  bool logprobs = false;
  bool echo = false;
  // `max_tokens` is 0. The model must draw a token, which is left out.
  bool prompt_only = false;
};

// A call of /v1/completions or /v1/chat/completions.
struct CompletionRequest {
  int64_t num_choices() const;

  std::string model;
  std::vector<Prompt> prompts;    // For text.
  std::vector<Message> messages;  // For chat.
  GenerateOptions options;
  AnswerForm form;
  // The name under which the client gave `options.max_tokens`.
  std::string max_tokens_field = "max_tokens";
};

// It checks what only HTTP has, and leaves the rest to the model.
absl::StatusOr<CompletionRequest> ParseCompletionRequest(
    CompletionKind kind, std::string_view text, const ServerLimits& limits);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_COMPLETION_REQUEST_H_
