#include "services/openai/completion_request.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/status_macros.h"
#include "services/openai/conversation.h"
#include "services/openai/request_body.h"
#include "services/text/prompt_images.h"
#include "services/text/request_error.h"
#include "services/text/request_limits.h"
#include "services/text/request_size.h"

namespace lockstep::openai {
namespace {

constexpr int kDefaultTextTokens = 16;

std::map<TokenId, float> ReadLogitBias(const Field& field) {
  std::map<TokenId, float> biases;
  const Json* object = field.Object();
  Quota quota = {"biased ids", kMaxBiasedTokens};
  if (object == nullptr || !field.Fits(quota)) return biases;
  for (const auto& [key, value] : object->get_ref<const Json::object_t&>()) {
    TokenId id = 0;
    if (!absl::SimpleAtoi(key, &id) || !value.is_number() ||
        std::abs(value.get<double>()) > 100) {
      field.Refuse("must map token ids to numbers from -100 to 100");
      break;
    }
    biases[id] = value.get<float>();
  }
  return biases;
}

void ReadSampling(RequestBody& body, GenerateOptions& options) {
  options.temperature = body["temperature"].Float();
  options.top_k = body["top_k"].Int(-1);
  if (options.top_k == -1) options.top_k = 0;
  options.top_p = body["top_p"].Float();
  if (options.top_p && (*options.top_p < 0 || *options.top_p > 1)) {
    body["top_p"].RefuseValue("from 0 to 1");
  }
  // To OpenAI that leaves the likeliest token alone, and to the model it is
  // off.
  if (options.top_p == 0) options.top_k = 1;
  options.min_p = body["min_p"].Float();
  options.seed = body["seed"].Bits();
  options.repeat_penalty = body["repetition_penalty"].Float();
  options.presence_penalty = body["presence_penalty"].Float().value_or(0);
  options.frequency_penalty = body["frequency_penalty"].Float().value_or(0);
  options.logit_bias = ReadLogitBias(body["logit_bias"]);
  // Sharing with nobody gives the privacy that a salt is for.
  options.disable_prompt_reuse = body["cache_salt"].String().has_value();
}

void ReadStopping(RequestBody& body, const RequestLimits& limits,
                  GenerateOptions& options) {
  const Field stop = body["stop"];
  const auto add_stop = [&](const Field& text) {
    options.stop_strings.push_back(text.String().value_or(""));
  };
  if (stop.json().is_array()) {
    Quota quota = {"stop strings", limits.max_stop_strings,
                   "--max-stop-strings"};
    stop.ForEach(quota, add_stop);
  } else if (!stop.String().value_or("").empty()) {
    add_stop(stop);
  }
  options.stop_tokens = body["stop_token_ids"].Ids();
  options.min_tokens = body["min_tokens"].Int(0).value_or(0);
  options.ignore_eos = body["ignore_eos"].Bool().value_or(false);
  options.require_room = true;

  const Field budget = body["thinking_token_budget"];
  const int tokens = budget.Int(-1).value_or(-1);
  if (tokens == 0) {
    budget.Refuse(
        "must be 1 or more, or -1 for no limit; for no thoughts, set "
        "chat_template_kwargs.enable_thinking to false");
  }
  options.thinking_budget = std::max(tokens, 0);
}

AnswerForm ReadForm(CompletionKind kind, RequestBody& body) {
  AnswerForm form = {.kind = kind,
                     .choices_per_prompt = body["n"].Int(1).value_or(1),
                     .stream = body["stream"].Bool().value_or(false)};
  const Field extras = body["stream_options"];
  form.usage_at_end = extras["include_usage"].Bool().value_or(false);
  form.usage_in_every_event =
      extras["continuous_usage_stats"].Bool().value_or(false) &&
      form.usage_at_end;
  const Field best_of = body["best_of"];
  if (const int best = best_of.Int().value_or(1);
      best != 1 && best != form.choices_per_prompt) {
    best_of.Refuse("is not supported, except as 1 or the value of n");
  }
  return form;
}

// vLLM's switch, which we have only in the position that suits the route.
void ExpectSpecialTokens(RequestBody& body, bool added) {
  const Field field = body["add_special_tokens"];
  if (field.Bool().value_or(added) != added) {
    field.Refuse(absl::StrFormat(
        "is not supported, except as %s; send ids from /tokenize to "
        "/v1/completions",
        added ? "true" : "false"));
  }
}

Prompt ReadPrompt(const Field& prompt) {
  if (prompt.json().is_array()) return prompt.Ids();
  if (!prompt.json().is_string()) {
    prompt.RefuseValue("a string or an array of token ids");
  }
  return prompt.String().value_or("");
}

std::optional<int> ReadMaxTokens(RequestBody& body, int least,
                                 CompletionRequest& request) {
  const std::optional<int> older = body["max_tokens"].Int(least);
  const std::optional<int> newer = body["max_completion_tokens"].Int(least);
  if (!newer) return older;
  request.max_tokens_field = "max_completion_tokens";
  return newer;
}

void ReadText(RequestBody& body, const RequestLimits& limits,
              CompletionRequest& request) {
  const Field prompt = body["prompt"].Required();
  const Json& json = prompt.json();
  if (!json.is_array() || json.empty() || json.front().is_number()) {
    request.prompts.push_back(ReadPrompt(prompt));
  } else {
    Quota quota = {"prompts", limits.max_prompts, "--max-prompts"};
    prompt.ForEach(quota, [&](const Field& one) {
      request.prompts.push_back(ReadPrompt(one));
    });
  }
  const auto is_ids = [](const Prompt& one) {
    return std::holds_alternative<std::vector<TokenId>>(one);
  };
  if (std::ranges::all_of(request.prompts, is_ids)) {
    body["add_special_tokens"].Bool();  // Ids are used as given.
  } else {
    ExpectSpecialTokens(body, true);
  }

  GenerateOptions& options = request.options;
  AnswerForm& form = request.form;
  const int max_tokens =
      ReadMaxTokens(body, 0, request).value_or(kDefaultTextTokens);
  form.prompt_only = max_tokens == 0;
  options.max_tokens = std::max(max_tokens, 1);
  // Clients that share their code with chat send false.
  if (body["logprobs"].json() != false)
    options.logprobs = body["logprobs"].Int(0);
  form.logprobs = options.logprobs.has_value();
  form.echo = body["echo"].Bool().value_or(false);
  // The text of ids comes only with their scores.
  if (form.echo &&
      (form.logprobs || std::ranges::any_of(request.prompts, is_ids))) {
    options.prompt_logprobs = options.logprobs.value_or(0);
  }
}

ToolUse ReadToolUse(RequestBody& body) {
  const bool parallel = body["parallel_tool_calls"].Bool().value_or(true);
  const Field choice = body["tool_choice"];
  if (choice.json() == "none") return ToolUse::kNone;
  if (choice.given() && choice.json() != "auto") {
    choice.Refuse(R"(is not supported, except as "auto" or "none": nothing )"
                  "makes the model call a tool");
  }
  return parallel ? ToolUse::kAuto : ToolUse::kAtMostOne;
}

void ReadChat(RequestBody& body, CompletionRequest& request) {
  GenerateOptions& options = request.options;
  Conversation conversation = ReadConversation(body);
  request.messages = std::move(conversation.messages);
  options.tools = std::move(conversation.tools);
  options.enable_thinking = conversation.enable_thinking;
  options.template_kwargs_json = std::move(conversation.template_kwargs_json);
  const ToolUse tool_use = ReadToolUse(body);
  if (!options.tools.empty()) options.tool_use = tool_use;
  options.thinking = body["include_reasoning"].Bool().value_or(true)
                         ? Thinking::kCapture
                         : Thinking::kHide;
  ExpectSpecialTokens(body, false);

  options.max_tokens = ReadMaxTokens(body, 1, request);
  request.form.logprobs = body["logprobs"].Bool().value_or(false);
  const int alternatives = body["top_logprobs"].Int(0).value_or(0);
  if (request.form.logprobs) {
    options.logprobs = alternatives;
  } else if (alternatives > 0) {
    body["top_logprobs"].Refuse("needs logprobs to be true");
  }
}

absl::Status CheckChoices(const CompletionRequest& request,
                          const ServerLimits& limits) {
  const int n = request.form.choices_per_prompt;
  if (n > limits.max_choices) {
    return TooLarge(
        absl::StrFormat("n is %d, over the limit of %d (--max-choices)", n,
                        limits.max_choices));
  }
  // Each is a request to the workers, whose queue one call must not fill.
  if (request.num_choices() > limits.request.max_prompts) {
    return TooLarge(absl::StrFormat(
        "the number of prompts times n is %d, over the limit of %d "
        "(--max-prompts)",
        request.num_choices(), limits.request.max_prompts));
  }
  // Images are decoded slowly, so all choices wait at once, each with a copy.
  const size_t bytes =
      ByteSize(request.messages) + ByteSize(request.options, 1);
  if (n > 1 && CountImages(request.messages) > 0 &&
      bytes > kMaxWaitingBytes / n) {
    return TooLarge(absl::StrFormat(
        "n is %d, and each choice takes %d bytes with its images, over the "
        "limit of %d for all together; lower n, or send smaller files",
        n, bytes, kMaxWaitingBytes));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t CompletionRequest::num_choices() const {
  return std::max<int64_t>(std::ssize(prompts), 1) * form.choices_per_prompt;
}

absl::StatusOr<CompletionRequest> ParseCompletionRequest(
    CompletionKind kind, std::string_view text, const ServerLimits& limits) {
  ASSIGN_OR_RETURN(RequestBody body,
                   RequestBody::Parse(text, limits.request.max_json_depth));
  CompletionRequest request = {.model = body["model"].String().value_or(""),
                               .form = ReadForm(kind, body)};
  if (kind == CompletionKind::kChat) {
    ReadChat(body, request);
  } else {
    ReadText(body, limits.request, request);
  }
  ReadSampling(body, request.options);
  ReadStopping(body, limits.request, request.options);
  if (const Field scores = body["prompt_logprobs"]; scores.given()) {
    scores.Refuse(
        "is not supported; to score a prompt, send echo with logprobs to "
        "/v1/completions");
  }
  RETURN_IF_ERROR(body.Finish());
  RETURN_IF_ERROR(Blame("n", CheckChoices(request, limits)));
  return request;
}

}  // namespace lockstep::openai
