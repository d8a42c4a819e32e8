#include "services/text/request_builder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <ranges>

#include "absl/strings/ascii.h"
#include "core/status_macros.h"
#include "core/token_channel.h"
#include "services/text/prompt_images.h"
#include "services/text/request_error.h"

namespace lockstep {
namespace {

// 32 bits, so that a person can retype it and a JSON number can hold it.
uint64_t PickSeed() {
  thread_local std::mt19937 generator(std::random_device{}());
  return generator();
}

void AddStopTokens(std::span<const TokenId> tokens, EngineRequest& request) {
  std::vector<TokenId>& all = request.stop_tokens;
  all.insert(all.end(), tokens.begin(), tokens.end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
}

}  // namespace

absl::StatusOr<PreparedRequest> RequestBuilder::ApplyOptions(
    const GenerateOptions& options) const {
  if (!options.stop_strings.empty()) {
    RETURN_IF_ERROR(Blame(
        "stop_strings", WithContext(text_.RequireTokenizer(), "stop_strings")));
  }
  PreparedRequest request = {
      .engine = {.sampling = ChooseSampling(options, text_.defaults().sampling),
                 .max_tokens = options.max_tokens.value_or(0),
                 .use_prefix_cache = !options.disable_prompt_reuse,
                 .want_logits = options.logits,
                 .min_tokens = options.min_tokens,
                 .logprobs = options.logprobs,
                 .prompt_logprobs = options.prompt_logprobs,
                 .want_step_times = options.trace_token_phases,
                 .log_id = options.request_id},
      .output = {.tokenizer = text_.tokenizer(),
                 .markers = text_.markers(),
                 .thinking = options.thinking,
                 .stop_strings = StopStrings(options.stop_strings)}};
  ASSIGN_OR_RETURN(request.engine.logit_bias, MergeBiases(options));
  AddStopTokens(options.stop_tokens, request.engine);
  if (!options.ignore_eos) {
    AddStopTokens(text_.defaults().eos_tokens, request.engine);
  }
  return request;
}

absl::StatusOr<PreparedRequest> RequestBuilder::Complete(
    PreparedRequest request, const Prompt& prompt,
    const GenerateOptions& options) const {
  const auto* ids = std::get_if<std::vector<TokenId>>(&prompt);
  if (ids != nullptr) {
    request.engine.prompt = *ids;
  } else {
    ASSIGN_OR_RETURN(request.engine.prompt,
                     Encode("prompt", std::get<std::string>(prompt),
                            /*add_special_tokens=*/true));
  }
  request.output.start = PlaceAfter(request.engine.prompt, /*is_chat=*/false);
  return FitToPrompt(std::move(request),
                     ids != nullptr ? "prompt_ids" : "prompt", options);
}

absl::StatusOr<PreparedRequest> RequestBuilder::Complete(
    PreparedRequest request, const std::vector<Message>& messages,
    const GenerateOptions& options) const {
  const int max_json_depth = checker_.limits().max_json_depth;
  ASSIGN_OR_RETURN(
      std::string text,
      text_.Render({.messages = messages,
                    .tools = options.tools,
                    .enable_thinking = options.enable_thinking,
                    .template_kwargs_json = options.template_kwargs_json,
                    .max_json_depth = max_json_depth}));
  RETURN_IF_ERROR(checker_.CheckPromptBytes("messages", text.size()));
  ASSIGN_OR_RETURN(text, SpellImages(std::move(text), messages));
  // The template writes the BOS itself, if the model has one.
  ASSIGN_OR_RETURN(request.engine.prompt,
                   Encode("messages", text, /*add_special_tokens=*/false));
  if (!options.ignore_eos) AddStopTokens(text_.turn_ends(), request.engine);
  if (!options.tools.empty() && options.tool_use != ToolUse::kNone) {
    request.output.tool_calls = ToolCallParser::Options{
        .at_most_one = options.tool_use == ToolUse::kAtMostOne,
        .max_json_depth = max_json_depth};
  }
  if (!options.tools.empty()) request.output.tool_tags = text_.tool_tags();
  request.output.start = PlaceAfter(request.engine.prompt, /*is_chat=*/true);
  return FitToPrompt(std::move(request), "messages", options);
}

absl::Status RequestBuilder::AttachImages(const std::vector<Message>& messages,
                                          const BulkBudget::Account& account,
                                          absl::FunctionRef<bool()> cancelled,
                                          EngineRequest& request) const {
  if (!image_format_ || CountImages(messages) == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(request.images,
                   DecodePromptImages(request.prompt, messages, *image_format_,
                                      account, cancelled));
  return absl::OkStatus();
}

absl::StatusOr<Tokenization> RequestBuilder::Tokenize(
    const TokenizeInput& input, const TokenizeOptions& options,
    const BulkBudget::Account& account) const {
  Tokenization result;
  if (const auto* text = std::get_if<std::string>(&input)) {
    ASSIGN_OR_RETURN(
        result.ids,
        Encode("prompt", *text, options.add_special_tokens.value_or(true)));
  } else {
    const auto& messages = std::get<std::vector<Message>>(input);
    ASSIGN_OR_RETURN(
        std::string rendered,
        text_.Render({.messages = messages,
                      .tools = options.tools,
                      .add_generation_prompt = options.add_generation_prompt,
                      .enable_thinking = options.enable_thinking,
                      .template_kwargs_json = options.template_kwargs_json,
                      .max_json_depth = checker_.limits().max_json_depth}));
    RETURN_IF_ERROR(checker_.CheckTextBytes("messages", rendered.size()));
    ASSIGN_OR_RETURN(rendered, SpellImages(std::move(rendered), messages));
    ASSIGN_OR_RETURN(result.ids,
                     Encode("messages", rendered,
                            options.add_special_tokens.value_or(false)));
  }
  if (!options.with_pieces) return result;

  // A piece can take many times the memory of the text that it spells.
  if (result.ids.size() > TokenChannel::kMaxUnreadTokens) {
    RETURN_IF_ERROR(Blame(
        "with_pieces",
        account.Charge(result.ids.size() * sizeof(std::string), "the pieces")));
  }
  result.pieces.reserve(result.ids.size());
  for (const TokenId id : result.ids) {
    result.pieces.push_back(text_.tokenizer()->TokenBytes(id));
  }
  return result;
}

absl::StatusOr<std::string> RequestBuilder::Detokenize(
    std::span<const TokenId> ids, bool skip_special_tokens) const {
  RETURN_IF_ERROR(text_.RequireTokenizer());
  Tokenizer::Stream stream(*text_.tokenizer(), skip_special_tokens);
  std::string text;
  for (const TokenId id : ids) {
    stream.Push(id, text);
    RETURN_IF_ERROR(checker_.CheckTextBytes("ids", text.size()));
  }
  stream.Finish(text);
  return text;
}

absl::StatusOr<std::vector<TokenBias>> RequestBuilder::MergeBiases(
    const GenerateOptions& options) const {
  std::map<TokenId, float> merged = options.logit_bias;
  for (const TokenId token : options.suppress_tokens
                                 ? *options.suppress_tokens
                                 : text_.defaults().suppress_tokens) {
    merged[token] = -std::numeric_limits<float>::infinity();
  }
  RETURN_IF_ERROR(RequestChecker::CheckBiasedTokens(merged.size()));
  std::vector<TokenBias> biases;
  biases.reserve(merged.size());
  int banned = 0;
  for (const auto& [token, bias] : merged) {
    biases.push_back({token, bias});
    if (std::isinf(bias)) ++banned;
  }
  if (banned < vocab_size_) return biases;
  return Blame("suppress_tokens",
               Invalid("suppress_tokens and logit_bias ban every token"));
}

absl::StatusOr<std::string> RequestBuilder::SpellImages(
    std::string rendered, std::span<const Message> messages) const {
  if (!image_format_ || CountImages(messages) == 0) return rendered;
  RETURN_IF_ERROR(CheckImageHeaders(messages));
  return ExpandImageMarkers(rendered, messages, *image_format_,
                            *text_.tokenizer());
}

absl::StatusOr<std::vector<TokenId>> RequestBuilder::Encode(
    const char* field, const std::string& text, bool add_special_tokens) const {
  RETURN_IF_ERROR(text_.RequireTokenizer());
  absl::StatusOr<std::vector<TokenId>> tokens =
      text_.tokenizer()->Encode(text, add_special_tokens);
  RETURN_IF_ERROR(Blame(field, WithContext(tokens.status(), "the prompt")));
  RETURN_IF_ERROR(Blame(
      field, checker_.CheckInVocabulary("the tokenized prompt", *tokens)));
  return tokens;
}

absl::StatusOr<PreparedRequest> RequestBuilder::FitToPrompt(
    PreparedRequest request, const char* field,
    const GenerateOptions& options) const {
  EngineRequest& engine = request.engine;
  RETURN_IF_ERROR(checker_.CheckPromptTokens(field, engine.prompt.size()));
  const int room = context_length_ - static_cast<int>(engine.prompt.size());
  if (options.require_room && engine.max_tokens > room) {
    return Blame(
        "max_tokens",
        PastContext(absl::StrFormat(
            "the context holds %d tokens, but the prompt has %d and "
            "max_tokens is %d; shorten the prompt, or ask for at most "
            "%d",
            context_length_, engine.prompt.size(), engine.max_tokens, room)));
  }
  if (options.require_room && engine.min_tokens > room) {
    return Blame(
        "min_tokens",
        PastContext(absl::StrFormat(
            "the context holds %d tokens, but the prompt has %d and "
            "min_tokens is %d",
            context_length_, engine.prompt.size(), engine.min_tokens)));
  }
  engine.sampling.seed = options.seed ? *options.seed : PickSeed();

  const auto [open, close] = text_.markers();
  if (open >= 0 && options.thinking_budget > 0) {
    engine.thinking = {.open = open,
                       .close = close,
                       .tokens = options.thinking_budget,
                       .starts_open = request.output.start ==
                                      ThinkingSplitter::Place::kThoughts};
    const std::vector<TokenId>& tags = text_.tool_tags();
    if (request.output.tool_calls && tags.size() == 2) {
      engine.thinking.call_open = tags[0];
      engine.thinking.call_close = tags[1];
    }
  }
  return request;
}

ThinkingSplitter::Place RequestBuilder::PlaceAfter(
    std::span<const TokenId> prompt, bool is_chat) const {
  using Place = ThinkingSplitter::Place;
  const ThinkingMarkers& markers = text_.markers();
  if (markers.open < 0 || prompt.empty()) return Place::kAnswer;
  if (prompt.back() == markers.close) return Place::kAfterThoughts;
  // A marker that an earlier turn merely quotes opens nothing. Turns are mostly
  // framed by special tokens, and a template that opens a thought puts only
  // white space after it.
  const Tokenizer& tokenizer = *text_.tokenizer();
  const auto backwards = std::views::reverse(prompt);
  const auto last = std::ranges::find_if(backwards, [&](TokenId token) {
    return markers.Has(token) || tokenizer.IsSpecial(token) ||
           (is_chat && !std::ranges::all_of(tokenizer.TokenBytes(token),
                                            absl::ascii_isspace));
  });
  return last != backwards.end() && *last == markers.open ? Place::kThoughts
                                                          : Place::kAnswer;
}

}  // namespace lockstep
