#include "protos/codec/responses.h"

#include <chrono>
#include <iterator>
#include <utility>

#include "protos/codec/fields.h"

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

v1::DecodePhases EncodePhaseTimes(const DecodePhases& times) {
  v1::DecodePhases out;
  out.set_tokens(times.tokens);
  *out.mutable_total_per_token() = EncodeDuration(times.total_per_token);
  *out.mutable_gpu_per_token() = EncodeDuration(times.gpu_per_token);
  for (const DecodePhases::Phase& phase : times.phases) {
    v1::DecodePhase& added = *out.add_phases();
    added.set_name(phase.name);
    *added.mutable_per_token() = EncodeDuration(phase.per_token);
    added.set_gpu(phase.gpu);
  }
  return out;
}

DecodePhases DecodePhaseTimes(const v1::DecodePhases& times) {
  return {
      .tokens = times.tokens(),
      .total_per_token = DecodeDuration(times.total_per_token()),
      .gpu_per_token = DecodeDuration(times.gpu_per_token()),
      .phases = DecodeEach(times.phases(), [](const v1::DecodePhase& phase) {
        return DecodePhases::Phase{
            .name = phase.name(),
            .per_token = DecodeDuration(phase.per_token()),
            .gpu = phase.gpu()};
      })};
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
  out.set_peak_memory_bytes(metrics.peak_memory_bytes);
  out.set_active_memory_bytes(metrics.active_memory_bytes);
  out.set_reasoning_tokens(metrics.reasoning_tokens);
  out.set_thinking_budget_forced(metrics.thinking_budget_forced);
  if (metrics.decode_phases) {
    *out.mutable_decode_phases() = EncodePhaseTimes(*metrics.decode_phases);
  }
  return out;
}

GenerateMetrics DecodeMetrics(const v1::GenerateMetrics& metrics) {
  GenerateMetrics out{
      .prompt_tokens = metrics.prompt_tokens(),
      .cached_tokens = metrics.cached_tokens(),
      .generated_tokens = metrics.generated_tokens(),
      .prefill_duration = DecodeDuration(metrics.prefill_duration()),
      .decode_duration = DecodeDuration(metrics.decode_duration()),
      .total_duration = DecodeDuration(metrics.total_duration()),
      .prefill_tokens_per_sec = metrics.prefill_tokens_per_sec(),
      .decode_tokens_per_sec = metrics.decode_tokens_per_sec(),
      .peak_memory_bytes = metrics.peak_memory_bytes(),
      .active_memory_bytes = metrics.active_memory_bytes(),
      .reasoning_tokens = metrics.reasoning_tokens(),
      .thinking_budget_forced = metrics.thinking_budget_forced()};
  if (metrics.has_decode_phases()) {
    out.decode_phases = DecodePhaseTimes(metrics.decode_phases());
  }
  return out;
}

v1::FinishReason EncodeFinishReason(FinishReason reason) {
  switch (reason) {
    case FinishReason::kLength:
      return v1::FINISH_REASON_LENGTH;
    case FinishReason::kToolCalls:
      return v1::FINISH_REASON_TOOL_CALLS;
    default:
      return v1::FINISH_REASON_STOP;
  }
}

FinishReason DecodeFinishReason(v1::FinishReason reason) {
  switch (reason) {
    case v1::FINISH_REASON_LENGTH:
      return FinishReason::kLength;
    case v1::FINISH_REASON_TOOL_CALLS:
      return FinishReason::kToolCalls;
    default:
      return FinishReason::kStop;
  }
}

v1::Candidate EncodeCandidate(const Candidate& candidate) {
  v1::Candidate out;
  out.set_id(candidate.id);
  out.set_logprob(candidate.logprob);
  out.set_piece(candidate.piece);
  return out;
}

Candidate DecodeCandidate(const v1::Candidate& candidate) {
  return {.id = candidate.id(),
          .logprob = candidate.logprob(),
          .piece = candidate.piece()};
}

v1::Token EncodeToken(const Token& token) {
  v1::Token out;
  out.set_id(token.id);
  out.set_text(token.text);
  if (token.logprobs) {
    v1::Logprobs& logprobs = *out.mutable_logprobs();
    *logprobs.mutable_chosen() = EncodeCandidate(token.logprobs->chosen);
    EncodeEach(token.logprobs->top, EncodeCandidate, logprobs.mutable_top());
  }
  return out;
}

Token DecodeToken(const v1::Token& token) {
  Token out{.id = token.id(), .text = token.text()};
  if (token.has_logprobs()) {
    out.logprobs =
        Logprobs{.chosen = DecodeCandidate(token.logprobs().chosen()),
                 .top = DecodeEach(token.logprobs().top(), DecodeCandidate)};
  }
  return out;
}

v1::AttentionHead EncodeHead(const std::vector<float>& values) {
  v1::AttentionHead out;
  AddAll(values, out.mutable_values());
  return out;
}

std::vector<float> DecodeHead(const v1::AttentionHead& head) {
  return ToVector(head.values());
}

v1::BatchResult EncodeBatchResult(const BatchResult& result) {
  v1::BatchResult out;
  *out.mutable_answer() = EncodeChunk<v1::GenerateResponse>(result);
  if (result.outcome && !result.outcome->status.ok()) {
    const absl::Status& error = result.outcome->status;
    out.mutable_error()->set_code(error.raw_code());
    out.mutable_error()->set_message(std::string(error.message()));
  }
  return out;
}

BatchResult DecodeBatchResult(const v1::BatchResult& result) {
  BatchResult out = DecodeChunk(result.answer());
  if (result.has_error()) {
    out.outcome =
        Outcome{.status = {static_cast<absl::StatusCode>(result.error().code()),
                           result.error().message()}};
  }
  return out;
}

}  // namespace

template <typename Response>
Response EncodeChunk(const StreamChunk& chunk) {
  Response response;
  EncodeEach(chunk.tokens, EncodeToken, response.mutable_tokens());
  response.set_text(chunk.text);
  response.set_reasoning(chunk.reasoning);
  EncodeEach(chunk.tool_calls, EncodeToolCall, response.mutable_tool_calls());
  EncodeEach(chunk.prompt_tokens, EncodeToken,
             response.mutable_prompt_tokens());
  if (!chunk.outcome) return response;
  const Outcome& outcome = *chunk.outcome;
  if (!outcome.finish_reason) return response;
  response.set_finish_reason(EncodeFinishReason(*outcome.finish_reason));
  response.set_seed(outcome.seed);
  response.set_fingerprint(outcome.fingerprint);
  *response.mutable_metrics() = EncodeMetrics(outcome.metrics);
  response.set_stop_string(outcome.stop_string);
  return response;
}

template <typename Response>
StreamChunk DecodeChunk(const Response& response) {
  StreamChunk chunk{
      .tokens = DecodeEach(response.tokens(), DecodeToken),
      .text = response.text(),
      .reasoning = response.reasoning(),
      .tool_calls = DecodeEach(response.tool_calls(), DecodeToolCall),
      .prompt_tokens = DecodeEach(response.prompt_tokens(), DecodeToken)};
  if (response.finish_reason() != v1::FINISH_REASON_UNSPECIFIED) {
    chunk.outcome =
        Outcome{.finish_reason = DecodeFinishReason(response.finish_reason()),
                .seed = response.seed(),
                .fingerprint = response.fingerprint(),
                .metrics = DecodeMetrics(response.metrics()),
                .stop_string = response.stop_string()};
  }
  return chunk;
}

template v1::GenerateResponse EncodeChunk(const StreamChunk&);
template v1::ChatResponse EncodeChunk(const StreamChunk&);
template StreamChunk DecodeChunk(const v1::GenerateResponse&);
template StreamChunk DecodeChunk(const v1::ChatResponse&);

v1::BatchGenerateResponse Encode(const std::vector<BatchResult>& results) {
  v1::BatchGenerateResponse out;
  EncodeEach(results, EncodeBatchResult, out.mutable_results());
  return out;
}

std::vector<BatchResult> Decode(const v1::BatchGenerateResponse& response) {
  return DecodeEach(response.results(), DecodeBatchResult);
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
  out.set_num_query_heads(info.num_query_heads);
  out.set_num_kv_heads(info.num_kv_heads);
  out.set_head_dim(info.head_dim);
  out.set_quant_bits(info.quant_bits);
  out.set_quant_group(info.quant_group);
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
          .fingerprint = info.fingerprint(),
          .num_query_heads = info.num_query_heads(),
          .num_kv_heads = info.num_kv_heads(),
          .head_dim = info.head_dim(),
          .quant_bits = info.quant_bits(),
          .quant_group = info.quant_group()};
}

v1::MetricsResponse Encode(const ModelMetrics& metrics) {
  v1::MetricsResponse out;
  out.set_open_requests(metrics.open_requests);
  out.set_stop_requests(metrics.stop_requests);
  out.set_length_requests(metrics.length_requests);
  out.set_tool_call_requests(metrics.tool_call_requests);
  out.set_cancelled_requests(metrics.cancelled_requests);
  out.set_failed_requests(metrics.failed_requests);
  out.set_prompt_tokens(metrics.prompt_tokens);
  out.set_cached_tokens(metrics.cached_tokens);
  out.set_generated_tokens(metrics.generated_tokens);
  if (metrics.last) *out.mutable_last() = EncodeMetrics(*metrics.last);
  return out;
}

ModelMetrics Decode(const v1::MetricsResponse& metrics) {
  ModelMetrics out{.open_requests = metrics.open_requests(),
                   .stop_requests = metrics.stop_requests(),
                   .length_requests = metrics.length_requests(),
                   .tool_call_requests = metrics.tool_call_requests(),
                   .cancelled_requests = metrics.cancelled_requests(),
                   .failed_requests = metrics.failed_requests(),
                   .prompt_tokens = metrics.prompt_tokens(),
                   .cached_tokens = metrics.cached_tokens(),
                   .generated_tokens = metrics.generated_tokens()};
  if (metrics.has_last()) out.last = DecodeMetrics(metrics.last());
  return out;
}

v1::TokenizeResponse Encode(const Tokenization& tokens) {
  v1::TokenizeResponse out;
  AddAll(tokens.ids, out.mutable_ids());
  AddAll(tokens.pieces, out.mutable_pieces());
  return out;
}

Tokenization Decode(const v1::TokenizeResponse& tokens) {
  return {.ids = ToVector(tokens.ids()), .pieces = ToVector(tokens.pieces())};
}

v1::DetokenizeResponse Encode(const std::string& text) {
  v1::DetokenizeResponse out;
  out.set_text(text);
  return out;
}

std::string Decode(const v1::DetokenizeResponse& response) {
  return response.text();
}

int CountParts(const std::vector<Classification>& results) {
  return static_cast<int>(results.size());
}

v1::ClassifyResponse EncodePart(const std::vector<Classification>& results,
                                int index) {
  v1::ClassifyResponse out;
  out.set_index(index);
  *out.mutable_token() = EncodeToken(results[index].token);
  AddAll(results[index].logits, out.mutable_logits());
  return out;
}

void AppendPart(const v1::ClassifyResponse& part,
                std::vector<Classification>& results) {
  results.push_back(
      {.token = DecodeToken(part.token()), .logits = ToVector(part.logits())});
}

int CountParts(const AttentionSnapshot& snapshot) {
  return static_cast<int>(snapshot.layers.size());
}

v1::InspectAttentionResponse EncodePart(const AttentionSnapshot& snapshot,
                                        int index) {
  v1::InspectAttentionResponse out;
  out.set_layer(snapshot.LayerIndex(index));
  out.set_num_layers(CountParts(snapshot));
  out.set_seq_len(snapshot.seq_len);
  out.set_head_dim(snapshot.head_dim);
  out.set_num_kv_heads(snapshot.num_kv_heads);
  out.set_num_query_heads(snapshot.num_query_heads);
  out.set_model_type(snapshot.model_type);
  EncodeEach(snapshot.layers[index].keys, EncodeHead, out.mutable_keys());
  EncodeEach(snapshot.layers[index].queries, EncodeHead, out.mutable_queries());
  return out;
}

void AppendPart(const v1::InspectAttentionResponse& part,
                AttentionSnapshot& snapshot) {
  snapshot.model_type = part.model_type();
  snapshot.seq_len = part.seq_len();
  snapshot.head_dim = part.head_dim();
  snapshot.num_kv_heads = part.num_kv_heads();
  snapshot.num_query_heads = part.num_query_heads();
  snapshot.layers.push_back({.keys = DecodeEach(part.keys(), DecodeHead),
                             .queries = DecodeEach(part.queries(), DecodeHead),
                             .index = part.layer()});
}

}  // namespace lockstep::codec
