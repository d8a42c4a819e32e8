#include "worker/rpc/wire.h"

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

}  // namespace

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
          .eos_tokens = Tokens(message.eos_tokens())};
}

wire::TextAssets ToWire(TextAssets assets) {
  wire::TextAssets message;
  message.set_tokenizer_json(std::move(assets.tokenizer_json));
  message.set_tokenizer_config_json(std::move(assets.tokenizer_config_json));
  message.set_special_tokens_map_json(
      std::move(assets.special_tokens_map_json));
  message.set_chat_template_jinja(std::move(assets.chat_template_jinja));
  message.set_generation_config_json(std::move(assets.generation_config_json));
  return message;
}

TextAssets FromWire(wire::TextAssets message) {
  return {.tokenizer_json = std::move(*message.mutable_tokenizer_json()),
          .tokenizer_config_json = message.tokenizer_config_json(),
          .special_tokens_map_json = message.special_tokens_map_json(),
          .chat_template_jinja = message.chat_template_jinja(),
          .generation_config_json = message.generation_config_json()};
}

wire::EngineRequest ToWire(const EngineRequest& request) {
  wire::EngineRequest message;
  Fill(request.prompt, message.mutable_prompt());
  Fill(request.generated, message.mutable_generated());
  wire::Sampling& sampling = *message.mutable_sampling();
  sampling.set_temperature(request.sampling.temperature);
  sampling.set_top_k(request.sampling.top_k);
  sampling.set_top_p(request.sampling.top_p);
  sampling.set_seed(request.sampling.seed);
  message.set_max_tokens(request.max_tokens);
  Fill(request.stop_tokens, message.mutable_stop_tokens());
  message.set_skip_prefix_cache(!request.use_prefix_cache);
  return message;
}

EngineRequest FromWire(const wire::EngineRequest& message) {
  const wire::Sampling& sampling = message.sampling();
  return {.prompt = Tokens(message.prompt()),
          .generated = Tokens(message.generated()),
          .sampling = {.temperature = sampling.temperature(),
                       .top_k = sampling.top_k(),
                       .top_p = sampling.top_p(),
                       .seed = sampling.seed()},
          .max_tokens = message.max_tokens(),
          .stop_tokens = Tokens(message.stop_tokens()),
          .use_prefix_cache = !message.skip_prefix_cache()};
}

wire::FinishReason ToWire(std::optional<FinishReason> reason) {
  if (!reason) return wire::FINISH_REASON_UNSPECIFIED;
  return *reason == FinishReason::kStop ? wire::FINISH_REASON_STOP
                                        : wire::FINISH_REASON_LENGTH;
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
  return message;
}

EngineOutput FromWire(const wire::Output& message) {
  EngineOutput output{
      .id = message.request(),
      .status = {static_cast<absl::StatusCode>(message.error_code()),
                 message.error_message()},
      .token = message.token(),
      .position = message.position(),
      .cached_tokens = message.cached_tokens()};
  if (message.finish_reason() == wire::FINISH_REASON_STOP) {
    output.finish_reason = FinishReason::kStop;
  } else if (message.finish_reason() == wire::FINISH_REASON_LENGTH) {
    output.finish_reason = FinishReason::kLength;
  }
  return output;
}

}  // namespace lockstep
