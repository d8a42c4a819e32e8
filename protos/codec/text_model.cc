#include "protos/codec/text_model.h"

#include <chrono>
#include <string>
#include <vector>

#include "core/status_macros.h"

namespace lockstep::codec {
namespace {

google::protobuf::Duration EncodeDuration(std::chrono::nanoseconds duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  google::protobuf::Duration out;
  out.set_seconds(seconds.count());
  out.set_nanos(static_cast<int32_t>((duration - seconds).count()));
  return out;
}

std::chrono::nanoseconds DecodeDuration(
    const google::protobuf::Duration& duration) {
  return std::chrono::seconds(duration.seconds()) +
         std::chrono::nanoseconds(duration.nanos());
}

v1::GenerateMetrics EncodeMetrics(const GenerateMetrics& metrics) {
  v1::GenerateMetrics out;
  out.set_prompt_tokens(metrics.prompt_tokens);
  out.set_cached_tokens(metrics.cached_tokens);
  out.set_generated_tokens(metrics.generated_tokens);
  *out.mutable_prefill_duration() = EncodeDuration(metrics.prefill_duration);
  *out.mutable_decode_duration() = EncodeDuration(metrics.decode_duration);
  *out.mutable_total_duration() = EncodeDuration(metrics.total_duration);
  out.set_prefill_tokens_per_sec(metrics.prefill_tokens_per_sec);
  out.set_decode_tokens_per_sec(metrics.decode_tokens_per_sec);
  return out;
}

GenerateMetrics DecodeMetrics(const v1::GenerateMetrics& metrics) {
  return {.prompt_tokens = metrics.prompt_tokens(),
          .cached_tokens = metrics.cached_tokens(),
          .generated_tokens = metrics.generated_tokens(),
          .prefill_duration = DecodeDuration(metrics.prefill_duration()),
          .decode_duration = DecodeDuration(metrics.decode_duration()),
          .total_duration = DecodeDuration(metrics.total_duration()),
          .prefill_tokens_per_sec = metrics.prefill_tokens_per_sec(),
          .decode_tokens_per_sec = metrics.decode_tokens_per_sec()};
}

v1::FinishReason EncodeFinishReason(FinishReason reason) {
  return reason == FinishReason::kStop ? v1::FINISH_REASON_STOP
                                       : v1::FINISH_REASON_LENGTH;
}

FinishReason DecodeFinishReason(v1::FinishReason reason) {
  return reason == v1::FINISH_REASON_LENGTH ? FinishReason::kLength
                                            : FinishReason::kStop;
}

}  // namespace

v1::GenerateOptions Encode(const GenerateOptions& options) {
  v1::GenerateOptions out;
  if (options.max_tokens) out.set_max_tokens(*options.max_tokens);
  if (options.temperature) out.set_temperature(*options.temperature);
  if (options.top_k) out.set_top_k(*options.top_k);
  if (options.top_p) out.set_top_p(*options.top_p);
  if (options.seed) out.set_seed(*options.seed);
  out.mutable_stop_tokens()->Add(options.stop_tokens.begin(),
                                 options.stop_tokens.end());
  return out;
}

GenerateOptions Decode(const v1::GenerateOptions& options) {
  GenerateOptions out;
  if (options.has_max_tokens()) out.max_tokens = options.max_tokens();
  if (options.has_temperature()) out.temperature = options.temperature();
  if (options.has_top_k()) out.top_k = options.top_k();
  if (options.has_top_p()) out.top_p = options.top_p();
  if (options.has_seed()) out.seed = options.seed();
  out.stop_tokens.assign(options.stop_tokens().begin(),
                         options.stop_tokens().end());
  return out;
}

v1::Message Encode(const Message& message) {
  v1::Message out;
  out.set_role(message.role);
  out.set_content(message.content);
  for (const std::string& image : message.images) out.add_images(image);
  return out;
}

Message Decode(const v1::Message& message) {
  return {.role = message.role(),
          .content = message.content(),
          .images = {message.images().begin(), message.images().end()}};
}

v1::InfoResponse Encode(const ModelInfo& info) {
  v1::InfoResponse out;
  out.set_model(info.name);
  out.set_model_type(info.model_type);
  out.set_vocab_size(info.vocab_size);
  out.set_num_layers(info.num_layers);
  out.set_hidden_size(info.hidden_size);
  out.set_context_length(info.context_length);
  out.set_accepts_images(info.accepts_images);
  out.set_device(info.device);
  out.set_tensor_parallel_size(info.tensor_parallel_size);
  out.set_fingerprint(info.fingerprint);
  return out;
}

ModelInfo Decode(const v1::InfoResponse& info) {
  return {.name = info.model(),
          .model_type = info.model_type(),
          .vocab_size = info.vocab_size(),
          .num_layers = info.num_layers(),
          .hidden_size = info.hidden_size(),
          .context_length = info.context_length(),
          .accepts_images = info.accepts_images(),
          .device = info.device(),
          .tensor_parallel_size = info.tensor_parallel_size(),
          .fingerprint = info.fingerprint()};
}

void EncodePrompt(const Prompt& prompt, v1::GenerateRequest& request) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    request.set_prompt(*text);
  } else {
    const auto& ids = std::get<std::vector<TokenId>>(prompt);
    request.mutable_prompt_ids()->Add(ids.begin(), ids.end());
  }
}

absl::StatusOr<Prompt> DecodePrompt(const v1::GenerateRequest& request) {
  const auto& ids = request.prompt_ids();
  if (ids.empty()) return Prompt(request.prompt());
  if (!request.prompt().empty()) {
    return Invalid("give prompt or prompt_ids, not both");
  }
  return Prompt(std::vector<TokenId>(ids.begin(), ids.end()));
}

template <typename Response>
Response EncodeChunk(const StreamChunk& chunk) {
  Response response;
  for (const Token& token : chunk.tokens) {
    v1::Token& out = *response.add_tokens();
    out.set_id(token.id);
    out.set_text(token.text);
  }
  response.set_text(chunk.text);
  if (!chunk.outcome) return response;
  const Outcome& outcome = *chunk.outcome;
  if (!outcome.finish_reason) return response;
  response.set_finish_reason(EncodeFinishReason(*outcome.finish_reason));
  response.set_seed(outcome.seed);
  response.set_fingerprint(outcome.fingerprint);
  *response.mutable_metrics() = EncodeMetrics(outcome.metrics);
  return response;
}

template <typename Response>
StreamChunk DecodeChunk(const Response& response) {
  StreamChunk chunk{.text = response.text()};
  for (const v1::Token& token : response.tokens()) {
    chunk.tokens.push_back({token.id(), token.text()});
  }
  if (response.finish_reason() != v1::FINISH_REASON_UNSPECIFIED) {
    chunk.outcome =
        Outcome{.finish_reason = DecodeFinishReason(response.finish_reason()),
                .seed = response.seed(),
                .fingerprint = response.fingerprint(),
                .metrics = DecodeMetrics(response.metrics())};
  }
  return chunk;
}

template v1::GenerateResponse EncodeChunk(const StreamChunk&);
template v1::ChatResponse EncodeChunk(const StreamChunk&);
template StreamChunk DecodeChunk(const v1::GenerateResponse&);
template StreamChunk DecodeChunk(const v1::ChatResponse&);

}  // namespace lockstep::codec
