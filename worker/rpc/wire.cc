#include "worker/rpc/wire.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace lockstep {
namespace {

using TokenField = google::protobuf::RepeatedField<TokenId>;

void Fill(const std::vector<TokenId>& tokens, TokenField* field) {
  field->Assign(tokens.begin(), tokens.end());
}

std::vector<TokenId> Tokens(const TokenField& field) {
  return {field.begin(), field.end()};
}

wire::Sampling SamplingToWire(const SamplingParams& params) {
  wire::Sampling message;
  message.set_temperature(params.temperature);
  message.set_top_k(params.top_k);
  message.set_top_p(params.top_p);
  message.set_seed(params.seed);
  message.set_min_p(params.min_p);
  message.set_repeat_penalty(params.repeat_penalty);
  message.set_presence_penalty(params.presence_penalty);
  message.set_frequency_penalty(params.frequency_penalty);
  return message;
}

SamplingParams SamplingFromWire(const wire::Sampling& message) {
  return {.temperature = message.temperature(),
          .top_k = message.top_k(),
          .top_p = message.top_p(),
          .seed = message.seed(),
          .min_p = message.min_p(),
          .repeat_penalty =
              message.has_repeat_penalty() ? message.repeat_penalty() : 1,
          .presence_penalty = message.presence_penalty(),
          .frequency_penalty = message.frequency_penalty()};
}

wire::TokenBiases BiasesToWire(const std::vector<TokenBias>& entries) {
  wire::TokenBiases message;
  const auto count = static_cast<int>(entries.size());
  message.mutable_tokens()->Resize(count, 0);
  message.mutable_biases()->Resize(count, 0);
  TokenId* token = message.mutable_tokens()->mutable_data();
  float* bias = message.mutable_biases()->mutable_data();
  for (const TokenBias& entry : entries) {
    *token++ = entry.token;
    *bias++ = entry.bias;
  }
  return message;
}

std::vector<TokenBias> BiasesFromWire(const wire::TokenBiases& message) {
  std::vector<TokenBias> entries(
      std::min(message.tokens_size(), message.biases_size()));
  const TokenId* token = message.tokens().data();
  const float* bias = message.biases().data();
  for (TokenBias& entry : entries) entry = {*token++, *bias++};
  return entries;
}

wire::AttentionParts PartsToWire(AttentionParts parts) {
  if (parts == AttentionParts::kNone) return wire::ATTENTION_PARTS_UNSPECIFIED;
  return parts == AttentionParts::kKeys
             ? wire::ATTENTION_PARTS_KEYS
             : wire::ATTENTION_PARTS_KEYS_AND_QUERIES;
}

AttentionParts PartsFromWire(wire::AttentionParts parts) {
  if (parts == wire::ATTENTION_PARTS_UNSPECIFIED) return AttentionParts::kNone;
  return parts == wire::ATTENTION_PARTS_KEYS ? AttentionParts::kKeys
                                             : AttentionParts::kKeysAndQueries;
}

wire::ImageFormat FormatToWire(const ImageFormat& format) {
  wire::ImageFormat message;
  message.set_width(format.width);
  message.set_height(format.height);
  message.set_bicubic(format.filter == ImageFormat::Filter::kBicubic);
  message.set_tokens(format.tokens);
  message.set_open(format.open);
  message.set_token(format.token);
  message.set_close(format.close);
  message.set_margin(format.margin);
  return message;
}

std::optional<ImageFormat> FormatFromWire(const wire::EngineInfo& info) {
  if (!info.has_image_format()) return std::nullopt;
  const wire::ImageFormat& message = info.image_format();
  return ImageFormat{.width = message.width(),
                     .height = message.height(),
                     .filter = message.bicubic()
                                   ? ImageFormat::Filter::kBicubic
                                   : ImageFormat::Filter::kBilinear,
                     .tokens = message.tokens(),
                     .open = message.open(),
                     .token = message.token(),
                     .close = message.close(),
                     .margin = message.margin()};
}

wire::PromptImage ImageToWire(const PromptImage& image) {
  wire::PromptImage message;
  message.set_position(image.position);
  if (image.pixels) {
    const std::vector<uint8_t>& rgb = image.pixels->rgb();
    message.set_pixels(rgb.data(), rgb.size());
  }
  return message;
}

PromptImage ImageFromWire(const wire::PromptImage& message) {
  return {.position = message.position(),
          .pixels = std::make_shared<ImagePixels>(std::vector<uint8_t>(
              message.pixels().begin(), message.pixels().end()))};
}

}  // namespace

std::string FloatBytes(std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  const auto* const bytes = reinterpret_cast<const char*>(values.data());
  return {bytes, bytes + values.size_bytes()};
}

wire::EngineInfo ToWire(const EngineInfo& info) {
  wire::EngineInfo message;
  message.set_model_name(info.model_name);
  message.set_model_type(info.model_type);
  message.set_device(info.device);
  message.set_fingerprint(info.fingerprint);
  message.set_vocab_size(info.vocab_size);
  message.set_num_layers(info.num_layers);
  message.set_hidden_size(info.hidden_size);
  message.set_context_length(info.context_length);
  message.set_tensor_parallel_size(info.tensor_parallel_size);
  Fill(info.eos_tokens, message.mutable_eos_tokens());
  message.set_num_query_heads(info.num_query_heads);
  message.set_num_kv_heads(info.num_kv_heads);
  message.set_head_dim(info.head_dim);
  message.set_num_recurrent_layers(info.num_recurrent_layers);
  message.set_quant_bits(info.quant_bits);
  message.set_quant_group(info.quant_group);
  if (info.image_format) {
    *message.mutable_image_format() = FormatToWire(*info.image_format);
  }
  return message;
}

EngineInfo FromWire(const wire::EngineInfo& message) {
  return {.model_name = message.model_name(),
          .model_type = message.model_type(),
          .device = message.device(),
          .fingerprint = message.fingerprint(),
          .vocab_size = message.vocab_size(),
          .num_layers = message.num_layers(),
          .hidden_size = message.hidden_size(),
          .context_length = message.context_length(),
          .tensor_parallel_size = message.tensor_parallel_size(),
          .eos_tokens = Tokens(message.eos_tokens()),
          .num_query_heads = message.num_query_heads(),
          .num_kv_heads = message.num_kv_heads(),
          .head_dim = message.head_dim(),
          .image_format = FormatFromWire(message),
          .num_recurrent_layers = message.num_recurrent_layers(),
          .quant_bits = message.quant_bits(),
          .quant_group = message.quant_group()};
}

wire::Report ToWire(const EngineLoad& load) {
  wire::Report message;
  message.set_running(load.running);
  message.set_waiting(load.waiting);
  message.set_max_running(load.max_running);
  message.set_max_waiting(load.max_waiting);
  message.set_held_pages(load.held_pages);
  message.set_pages(load.pages);
  message.set_page_tokens(load.page_tokens);
  message.set_turns(load.turns);
  return message;
}

EngineLoad FromWire(const wire::Report& message) {
  return {.running = message.running(),
          .waiting = message.waiting(),
          .max_running = message.max_running(),
          .max_waiting = message.max_waiting(),
          .held_pages = message.held_pages(),
          .pages = message.pages(),
          .page_tokens = message.page_tokens(),
          .turns = message.turns()};
}

wire::TextAssets ToWire(TextAssets assets) {
  wire::TextAssets message;
  message.set_tokenizer_json(std::move(assets.tokenizer_json));
  message.set_tokenizer_config_json(std::move(assets.tokenizer_config_json));
  message.set_special_tokens_map_json(
      std::move(assets.special_tokens_map_json));
  message.set_chat_template_jinja(std::move(assets.chat_template_jinja));
  message.set_generation_config_json(std::move(assets.generation_config_json));
  message.set_tokenizer_model(std::move(assets.tokenizer_model));
  message.set_added_tokens_json(std::move(assets.added_tokens_json));
  message.set_tokenizer_class(std::move(assets.tokenizer_class));
  return message;
}

TextAssets FromWire(wire::TextAssets message) {
  return {.tokenizer_json = std::move(*message.mutable_tokenizer_json()),
          .tokenizer_config_json = message.tokenizer_config_json(),
          .special_tokens_map_json = message.special_tokens_map_json(),
          .chat_template_jinja = message.chat_template_jinja(),
          .generation_config_json = message.generation_config_json(),
          .tokenizer_model = std::move(*message.mutable_tokenizer_model()),
          .added_tokens_json = message.added_tokens_json(),
          .tokenizer_class = message.tokenizer_class()};
}

wire::EngineRequest ToWire(const EngineRequest& request) {
  wire::EngineRequest message;
  Fill(request.prompt, message.mutable_prompt());
  Fill(request.generated, message.mutable_generated());
  *message.mutable_sampling() = SamplingToWire(request.sampling);
  message.set_max_tokens(request.max_tokens);
  Fill(request.stop_tokens, message.mutable_stop_tokens());
  message.set_skip_prefix_cache(!request.use_prefix_cache);
  *message.mutable_logit_bias() = BiasesToWire(request.logit_bias);
  message.set_min_tokens(request.min_tokens);
  wire::ThinkingBudget& thinking = *message.mutable_thinking();
  thinking.set_open(request.thinking.open);
  thinking.set_close(request.thinking.close);
  thinking.set_tokens(request.thinking.tokens);
  thinking.set_starts_open(request.thinking.starts_open);
  thinking.set_call_open(request.thinking.call_open);
  thinking.set_call_close(request.thinking.call_close);
  if (request.logprobs) message.set_logprobs(*request.logprobs);
  message.set_want_step_times(request.want_step_times);
  message.set_want_logits(request.want_logits);
  if (request.prompt_logprobs) {
    message.set_prompt_logprobs(*request.prompt_logprobs);
  }
  message.set_attention(PartsToWire(request.attention));
  message.set_log_id(request.log_id);
  message.set_moved(request.moved);
  for (const PromptImage& image : request.images) {
    *message.add_images() = ImageToWire(image);
  }
  return message;
}

EngineRequest FromWire(const wire::EngineRequest& message) {
  const wire::ThinkingBudget& thinking = message.thinking();
  EngineRequest request{.prompt = Tokens(message.prompt()),
                        .generated = Tokens(message.generated()),
                        .sampling = SamplingFromWire(message.sampling()),
                        .max_tokens = message.max_tokens(),
                        .stop_tokens = Tokens(message.stop_tokens()),
                        .use_prefix_cache = !message.skip_prefix_cache(),
                        .want_logits = message.want_logits(),
                        .logit_bias = BiasesFromWire(message.logit_bias()),
                        .min_tokens = message.min_tokens(),
                        .thinking = {.open = thinking.open(),
                                     .close = thinking.close(),
                                     .tokens = thinking.tokens(),
                                     .starts_open = thinking.starts_open(),
                                     .call_open = thinking.call_open(),
                                     .call_close = thinking.call_close()},
                        .attention = PartsFromWire(message.attention()),
                        .want_step_times = message.want_step_times(),
                        .log_id = message.log_id(),
                        .moved = message.moved()};
  if (message.has_logprobs()) request.logprobs = message.logprobs();
  if (message.has_prompt_logprobs()) {
    request.prompt_logprobs = message.prompt_logprobs();
  }
  for (const wire::PromptImage& image : message.images()) {
    request.images.push_back(ImageFromWire(image));
  }
  return request;
}

wire::FinishReason ToWire(std::optional<FinishReason> reason) {
  if (!reason) return wire::FINISH_REASON_UNSPECIFIED;
  return *reason == FinishReason::kStop ? wire::FINISH_REASON_STOP
                                        : wire::FINISH_REASON_LENGTH;
}

wire::TokenScores ToWire(const TokenScores& scores) {
  wire::TokenScores message;
  message.set_logprob(scores.logprob);
  for (const TokenScores::Entry& entry : scores.top) {
    message.add_top_tokens(entry.token);
    message.add_top_logprobs(entry.logprob);
  }
  return message;
}

TokenScores FromWire(const wire::TokenScores& message) {
  TokenScores scores{.logprob = message.logprob()};
  const int count =
      std::min(message.top_tokens_size(), message.top_logprobs_size());
  scores.top.reserve(count);
  for (int i = 0; i < count; ++i) {
    scores.top.push_back({message.top_tokens(i), message.top_logprobs(i)});
  }
  return scores;
}

wire::Output ToWire(const EngineOutput& output) {
  wire::Output message;
  message.set_request(output.id);
  message.set_position(output.position);
  message.set_token(output.token);
  message.set_finish_reason(ToWire(output.finish_reason));
  message.set_cached_tokens(output.cached_tokens);
  if (!output.status.ok()) {
    message.set_error_code(output.status.raw_code());
    message.set_error_message(std::string(output.status.message()));
  }
  if (output.scores) *message.mutable_scores() = ToWire(*output.scores);
  message.set_forced(output.forced);
  message.set_peak_memory_bytes(output.memory.peak_bytes);
  message.set_active_memory_bytes(output.memory.active_bytes);
  message.set_schedule_nanos(output.step_times.schedule.count());
  message.set_compute_nanos(output.step_times.compute.count());
  return message;
}

void FromWire(const wire::Output& message, EngineOutput& output) {
  output.id = message.request();
  output.status = {static_cast<absl::StatusCode>(message.error_code()),
                   message.error_message()};
  output.token = message.token();
  output.position = message.position();
  output.cached_tokens = message.cached_tokens();
  if (message.finish_reason() == wire::FINISH_REASON_STOP) {
    output.finish_reason = FinishReason::kStop;
  } else if (message.finish_reason() == wire::FINISH_REASON_LENGTH) {
    output.finish_reason = FinishReason::kLength;
  }
  if (message.has_scores()) output.scores = FromWire(message.scores());
  output.forced = message.forced();
  output.memory = {.peak_bytes = message.peak_memory_bytes(),
                   .active_bytes = message.active_memory_bytes()};
  output.step_times = {
      .schedule = std::chrono::nanoseconds(message.schedule_nanos()),
      .compute = std::chrono::nanoseconds(message.compute_nanos())};
}

}  // namespace lockstep
