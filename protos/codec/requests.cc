#include "protos/codec/requests.h"

#include <optional>
#include <string>
#include <utility>

#include "core/status_macros.h"
#include "protos/codec/fields.h"

namespace lockstep::codec {
namespace {

template <typename T>
std::optional<T> If(bool present, T value) {
  return present ? std::optional(value) : std::nullopt;
}

v1::Thinking EncodeThinking(Thinking thinking) {
  switch (thinking) {
    case Thinking::kHide:
      return v1::THINKING_HIDE;
    case Thinking::kCapture:
      return v1::THINKING_CAPTURE;
    default:
      return v1::THINKING_SHOW;
  }
}

absl::StatusOr<Thinking> DecodeThinking(v1::Thinking thinking) {
  switch (thinking) {
    case v1::THINKING_UNSPECIFIED:
    case v1::THINKING_SHOW:
      return Thinking::kShow;
    case v1::THINKING_HIDE:
      return Thinking::kHide;
    case v1::THINKING_CAPTURE:
      return Thinking::kCapture;
    default:
      return Invalid("thinking has the unknown value %d", thinking);
  }
}

v1::ToolUse EncodeToolUse(ToolUse use) {
  switch (use) {
    case ToolUse::kNone:
      return v1::TOOL_USE_NONE;
    case ToolUse::kAtMostOne:
      return v1::TOOL_USE_AT_MOST_ONE;
    default:
      return v1::TOOL_USE_UNSPECIFIED;
  }
}

absl::StatusOr<ToolUse> DecodeToolUse(v1::ToolUse use) {
  switch (use) {
    case v1::TOOL_USE_UNSPECIFIED:
      return ToolUse::kAuto;
    case v1::TOOL_USE_NONE:
      return ToolUse::kNone;
    case v1::TOOL_USE_AT_MOST_ONE:
      return ToolUse::kAtMostOne;
    default:
      return Invalid("tool_use has the unknown value %d", use);
  }
}

v1::GenerateOptions EncodeOptions(const GenerateOptions& options) {
  v1::GenerateOptions out;
  if (options.max_tokens) out.set_max_tokens(*options.max_tokens);
  if (options.temperature) out.set_temperature(*options.temperature);
  if (options.top_k) out.set_top_k(*options.top_k);
  if (options.top_p) out.set_top_p(*options.top_p);
  if (options.seed) out.set_seed(*options.seed);
  AddAll(options.stop_tokens, out.mutable_stop_tokens());
  if (options.min_p) out.set_min_p(*options.min_p);
  if (options.repeat_penalty) out.set_repeat_penalty(*options.repeat_penalty);
  out.set_presence_penalty(options.presence_penalty);
  out.set_frequency_penalty(options.frequency_penalty);
  out.mutable_logit_bias()->insert(options.logit_bias.begin(),
                                   options.logit_bias.end());
  if (options.suppress_tokens) {
    AddAll(*options.suppress_tokens, out.mutable_suppress_tokens());
    out.set_no_default_suppress_tokens(true);
  }
  AddAll(options.stop_strings, out.mutable_stop_strings());
  out.set_min_tokens(options.min_tokens);
  out.set_ignore_eos(options.ignore_eos);
  out.set_require_room(options.require_room);
  if (options.logprobs) out.set_logprobs(*options.logprobs);
  if (options.prompt_logprobs) {
    out.set_prompt_logprobs(*options.prompt_logprobs);
  }
  out.set_logits(options.logits);
  out.set_disable_prompt_reuse(options.disable_prompt_reuse);
  out.set_trace_token_phases(options.trace_token_phases);
  if (options.enable_thinking) {
    out.set_enable_thinking(*options.enable_thinking);
  }
  out.set_thinking(EncodeThinking(options.thinking));
  out.set_thinking_budget(options.thinking_budget);
  return out;
}

absl::StatusOr<GenerateOptions> DecodeOptions(const v1::GenerateOptions& in) {
  ASSIGN_OR_RETURN(const Thinking thinking, DecodeThinking(in.thinking()));
  return GenerateOptions{
      .max_tokens = If(in.has_max_tokens(), in.max_tokens()),
      .temperature = If(in.has_temperature(), in.temperature()),
      .top_k = If(in.has_top_k(), in.top_k()),
      .top_p = If(in.has_top_p(), in.top_p()),
      .seed = If(in.has_seed(), in.seed()),
      .stop_tokens = ToVector(in.stop_tokens()),
      .min_p = If(in.has_min_p(), in.min_p()),
      .repeat_penalty = If(in.has_repeat_penalty(), in.repeat_penalty()),
      .presence_penalty = in.presence_penalty(),
      .frequency_penalty = in.frequency_penalty(),
      .logit_bias = {in.logit_bias().begin(), in.logit_bias().end()},
      .suppress_tokens =
          If(in.no_default_suppress_tokens() || !in.suppress_tokens().empty(),
             ToVector(in.suppress_tokens())),
      .stop_strings = ToVector(in.stop_strings()),
      .min_tokens = in.min_tokens(),
      .ignore_eos = in.ignore_eos(),
      .require_room = in.require_room(),
      .logprobs = If(in.has_logprobs(), in.logprobs()),
      .prompt_logprobs = If(in.has_prompt_logprobs(), in.prompt_logprobs()),
      .logits = in.logits(),
      .disable_prompt_reuse = in.disable_prompt_reuse(),
      .trace_token_phases = in.trace_token_phases(),
      .thinking = thinking,
      .thinking_budget = in.thinking_budget(),
      .enable_thinking = If(in.has_enable_thinking(), in.enable_thinking())};
}

v1::Message EncodeMessage(const Message& message) {
  v1::Message out;
  out.set_role(message.role);
  out.set_content(message.content);
  AddAll(message.images, out.mutable_images());
  out.set_reasoning(message.reasoning);
  EncodeEach(message.tool_calls, EncodeToolCall, out.mutable_tool_calls());
  out.set_tool_call_id(message.tool_call_id);
  out.set_name(message.name);
  AddAll(message.image_offsets, out.mutable_image_offsets());
  return out;
}

Message DecodeMessage(const v1::Message& message) {
  return {.role = message.role(),
          .content = message.content(),
          .images = ToVector(message.images()),
          .reasoning = message.reasoning(),
          .tool_calls = DecodeEach(message.tool_calls(), DecodeToolCall),
          .tool_call_id = message.tool_call_id(),
          .name = message.name(),
          .image_offsets = ToVector(message.image_offsets())};
}

v1::Tool EncodeTool(const Tool& tool) {
  v1::Tool out;
  out.set_name(tool.name);
  out.set_description(tool.description);
  out.set_parameters_json(tool.parameters_json);
  return out;
}

Tool DecodeTool(const v1::Tool& tool) {
  return {.name = tool.name(),
          .description = tool.description(),
          .parameters_json = tool.parameters_json()};
}

template <typename Request>
Request EncodePrompt(const Prompt& prompt) {
  Request request;
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    request.set_prompt(*text);
  } else {
    AddAll(std::get<std::vector<TokenId>>(prompt),
           request.mutable_prompt_ids());
  }
  return request;
}

template <typename Request>
absl::StatusOr<Prompt> DecodePrompt(const Request& request) {
  if (request.prompt_ids().empty()) return Prompt(request.prompt());
  if (request.prompt().empty()) return Prompt(ToVector(request.prompt_ids()));
  return Invalid("give prompt or prompt_ids, not both");
}

template <typename Request>
Request EncodeBatch(const std::vector<Prompt>& prompts,
                    const GenerateOptions& options) {
  Request request;
  for (const Prompt& prompt : prompts) {
    if (const auto* text = std::get_if<std::string>(&prompt)) {
      request.add_prompts(*text);
    } else {
      AddAll(std::get<std::vector<TokenId>>(prompt),
             request.add_prompt_ids()->mutable_ids());
    }
  }
  *request.mutable_options() = EncodeOptions(options);
  return request;
}

template <typename Request>
absl::StatusOr<Arguments<std::vector<Prompt>, GenerateOptions>> DecodeBatch(
    const Request& request) {
  if (!request.prompts().empty() && !request.prompt_ids().empty()) {
    return Invalid("give prompts or prompt_ids, not both");
  }
  Arguments<std::vector<Prompt>, GenerateOptions> out;
  ASSIGN_OR_RETURN(out.options, DecodeOptions(request.options()));
  out.input.assign(request.prompts().begin(), request.prompts().end());
  for (const v1::TokenIds& prompt : request.prompt_ids()) {
    out.input.emplace_back(ToVector(prompt.ids()));
  }
  return out;
}

}  // namespace

v1::GenerateRequest EncodeGenerate(const Prompt& prompt,
                                   const GenerateOptions& options) {
  auto request = EncodePrompt<v1::GenerateRequest>(prompt);
  *request.mutable_options() = EncodeOptions(options);
  return request;
}

absl::StatusOr<Arguments<Prompt, GenerateOptions>> Decode(
    const v1::GenerateRequest& request) {
  Arguments<Prompt, GenerateOptions> out;
  ASSIGN_OR_RETURN(out.input, DecodePrompt(request));
  ASSIGN_OR_RETURN(out.options, DecodeOptions(request.options()));
  return out;
}

v1::ChatRequest EncodeChat(const std::vector<Message>& messages,
                           const GenerateOptions& options) {
  v1::ChatRequest request;
  EncodeEach(messages, EncodeMessage, request.mutable_messages());
  *request.mutable_options() = EncodeOptions(options);
  EncodeEach(options.tools, EncodeTool, request.mutable_tools());
  request.set_tool_use(EncodeToolUse(options.tool_use));
  request.set_template_kwargs_json(options.template_kwargs_json);
  return request;
}

absl::StatusOr<Arguments<std::vector<Message>, GenerateOptions>> Decode(
    const v1::ChatRequest& request) {
  Arguments<std::vector<Message>, GenerateOptions> out;
  ASSIGN_OR_RETURN(out.options, DecodeOptions(request.options()));
  ASSIGN_OR_RETURN(out.options.tool_use, DecodeToolUse(request.tool_use()));
  out.options.tools = DecodeEach(request.tools(), DecodeTool);
  out.options.template_kwargs_json = request.template_kwargs_json();
  out.input = DecodeEach(request.messages(), DecodeMessage);
  return out;
}

v1::ClassifyRequest EncodeClassify(const std::vector<Prompt>& prompts,
                                   const GenerateOptions& options) {
  return EncodeBatch<v1::ClassifyRequest>(prompts, options);
}

absl::StatusOr<Arguments<std::vector<Prompt>, GenerateOptions>> Decode(
    const v1::ClassifyRequest& request) {
  return DecodeBatch(request);
}

v1::BatchGenerateRequest EncodeBatchGenerate(const std::vector<Prompt>& prompts,
                                             const GenerateOptions& options) {
  return EncodeBatch<v1::BatchGenerateRequest>(prompts, options);
}

absl::StatusOr<Arguments<std::vector<Prompt>, GenerateOptions>> Decode(
    const v1::BatchGenerateRequest& request) {
  return DecodeBatch(request);
}

v1::InspectAttentionRequest EncodeInspectAttention(
    const Prompt& prompt, const AttentionOptions& options) {
  auto request = EncodePrompt<v1::InspectAttentionRequest>(prompt);
  request.set_keys_only(!options.queries);
  return request;
}

absl::StatusOr<Arguments<Prompt, AttentionOptions>> Decode(
    const v1::InspectAttentionRequest& request) {
  Arguments<Prompt, AttentionOptions> out;
  ASSIGN_OR_RETURN(out.input, DecodePrompt(request));
  out.options.queries = !request.keys_only();
  return out;
}

v1::TokenizeRequest EncodeTokenize(const TokenizeInput& input,
                                   const TokenizeOptions& options) {
  v1::TokenizeRequest request;
  if (const auto* text = std::get_if<std::string>(&input)) {
    request.set_prompt(*text);
  } else {
    EncodeEach(std::get<std::vector<Message>>(input), EncodeMessage,
               request.mutable_messages());
  }
  if (options.add_special_tokens) {
    request.set_add_special_tokens(*options.add_special_tokens);
  }
  request.set_with_pieces(options.with_pieces);
  request.set_add_generation_prompt(options.add_generation_prompt);
  if (options.enable_thinking) {
    request.set_enable_thinking(*options.enable_thinking);
  }
  EncodeEach(options.tools, EncodeTool, request.mutable_tools());
  request.set_template_kwargs_json(options.template_kwargs_json);
  return request;
}

absl::StatusOr<Arguments<TokenizeInput, TokenizeOptions>> Decode(
    const v1::TokenizeRequest& request) {
  Arguments<TokenizeInput, TokenizeOptions> out;
  if (request.messages().empty()) {
    out.input = request.prompt();
  } else if (request.prompt().empty()) {
    out.input = DecodeEach(request.messages(), DecodeMessage);
  } else {
    return Invalid("give prompt or messages, not both");
  }
  out.options = {
      .add_special_tokens =
          If(request.has_add_special_tokens(), request.add_special_tokens()),
      .with_pieces = request.with_pieces(),
      .add_generation_prompt = !request.has_add_generation_prompt() ||
                               request.add_generation_prompt(),
      .enable_thinking =
          If(request.has_enable_thinking(), request.enable_thinking()),
      .tools = DecodeEach(request.tools(), DecodeTool),
      .template_kwargs_json = request.template_kwargs_json()};
  return out;
}

v1::DetokenizeRequest EncodeDetokenize(const std::vector<TokenId>& ids,
                                       bool skip_special_tokens) {
  v1::DetokenizeRequest request;
  AddAll(ids, request.mutable_ids());
  request.set_skip_special_tokens(skip_special_tokens);
  return request;
}

absl::StatusOr<Arguments<std::vector<TokenId>, bool>> Decode(
    const v1::DetokenizeRequest& request) {
  return Arguments<std::vector<TokenId>, bool>{ToVector(request.ids()),
                                               request.skip_special_tokens()};
}

}  // namespace lockstep::codec
