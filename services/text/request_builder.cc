#include "services/text/request_builder.h"

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

// Text averages about 4 bytes a token, so only text that cannot fit is refused.
constexpr size_t kMaxBytesPerContextToken = 32;
constexpr size_t kBytesAlwaysAllowed = 64 << 10;

constexpr std::array<const char*, 4> kRoles = {"system", "user", "assistant",
                                               "tool"};

absl::Status NoTokenizerError() {
  return absl::FailedPreconditionError(
      "the model has no tokenizer.json, so it takes no text; send token ids as "
      "prompt_ids");
}

// 32 bits, so that a person can retype it and a JSON number can hold it.
uint64_t PickSeed() {
  thread_local std::mt19937 generator(std::random_device{}());
  return generator();
}

void AddOnce(TokenId token, std::vector<TokenId>& tokens) {
  if (std::ranges::find(tokens, token) == tokens.end()) tokens.push_back(token);
}

}  // namespace

size_t ByteSize(const Prompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return text->size();
  return std::get<std::vector<TokenId>>(prompt).size() * sizeof(TokenId);
}

size_t ByteSize(const std::vector<Message>& messages) {
  size_t bytes = 0;
  for (const Message& message : messages) {
    bytes += sizeof(message) + message.role.size() + message.content.size();
    for (const std::string& image : message.images) {
      bytes += sizeof(std::string) + image.size();
    }
  }
  return bytes;
}

absl::StatusOr<RequestBuilder> RequestBuilder::Load(const EngineInfo& info,
                                                    const TextAssets& assets) {
  RequestBuilder builder(info);
  ASSIGN_OR_RETURN(builder.defaults_,
                   ParseGenerationConfig(assets.generation_config_json));
  std::vector<TokenId>& eos_tokens = builder.defaults_.eos_tokens;
  for (const TokenId token : info.eos_tokens) AddOnce(token, eos_tokens);
  if (assets.tokenizer_json.empty()) {
    LogWarning("%s has no tokenizer.json, so it takes only token ids",
               info.model_name);
    builder.chat_template_ = NoTokenizerError();
  } else {
    RETURN_IF_ERROR(builder.LoadTokenizer(assets));
    builder.LoadChatTemplate(assets);
  }
  // The model can never draw these, and an engine may refuse them.
  std::erase_if(eos_tokens,
                [&](TokenId token) { return !builder.InVocabulary(token); });
  return builder;
}

absl::Status RequestBuilder::LoadTokenizer(const TextAssets& assets) {
  ASSIGN_OR_RETURN(tokenizer_, Tokenizer::FromJson(assets.tokenizer_json));
  ASSIGN_OR_RETURN(const auto special_tokens, ReadSpecialTokens(assets));
  const auto eos = special_tokens.find("eos_token");
  if (eos == special_tokens.end()) return absl::OkStatus();
  if (const std::optional<TokenId> token = tokenizer_->FindToken(eos->second)) {
    AddOnce(*token, defaults_.eos_tokens);
  }
  return absl::OkStatus();
}

void RequestBuilder::LoadChatTemplate(const TextAssets& assets) {
  chat_template_ = ChatTemplate::Load(assets);
  if (chat_template_.ok()) {
    end_of_turn_ = FindEndOfTurn();
  } else if (absl::IsNotFound(chat_template_.status())) {
    chat_template_ = absl::FailedPreconditionError(
        "the model has no chat template, in chat_template.jinja or in "
        "tokenizer_config.json; use Generate (`lockstep generate`) or an "
        "instruction-tuned model");
  } else {
    chat_template_ = Error(absl::StatusCode::kFailedPrecondition,
                           "the model's chat template cannot be used: %s",
                           chat_template_.status().message());
    LogWarning("%s", chat_template_.status().message());
  }
}

// The special token, if any, that the template puts right after an answer. Some
// models list it as an EOS nowhere.
std::optional<TokenId> RequestBuilder::FindEndOfTurn() const {
  const std::string answer = "LOCKSTEP ANSWER";
  const auto text = Render({{"user", "Hello"}, {"assistant", answer}},
                           /*add_generation_prompt=*/false);
  const size_t start = text.ok() ? text->rfind(answer) : std::string::npos;
  if (start == std::string::npos) return std::nullopt;
  const auto after = Encode(text->substr(start + answer.size()),
                            /*add_special_tokens=*/false);
  if (!after.ok() || after->empty()) return std::nullopt;
  const std::array<TokenId, 1> token = {after->front()};
  const bool is_special =
      tokenizer_->Decode(token, /*skip_special_tokens=*/true) !=
      tokenizer_->Decode(token, /*skip_special_tokens=*/false);
  if (!is_special || !InVocabulary(token[0])) return std::nullopt;
  return token[0];
}

absl::StatusOr<EngineRequest> RequestBuilder::Build(
    const Prompt& prompt, const GenerateOptions& options) const {
  ASSIGN_OR_RETURN(EngineRequest request, ApplyOptions(options));
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    ASSIGN_OR_RETURN(request.prompt,
                     Encode(*text, /*add_special_tokens=*/true));
  } else {
    request.prompt = std::get<std::vector<TokenId>>(prompt);
    RETURN_IF_ERROR(CheckInVocabulary("prompt_ids", request.prompt));
  }
  RETURN_IF_ERROR(CheckPrompt(request.prompt));
  return request;
}

absl::StatusOr<EngineRequest> RequestBuilder::Build(
    const std::vector<Message>& messages,
    const GenerateOptions& options) const {
  ASSIGN_OR_RETURN(EngineRequest request, ApplyOptions(options));
  if (end_of_turn_) AddOnce(*end_of_turn_, request.stop_tokens);
  RETURN_IF_ERROR(CheckMessages(messages));
  ASSIGN_OR_RETURN(const std::string text,
                   Render(messages, /*add_generation_prompt=*/true));
  // The template writes the BOS itself, if the model has one.
  ASSIGN_OR_RETURN(request.prompt, Encode(text, /*add_special_tokens=*/false));
  RETURN_IF_ERROR(CheckPrompt(request.prompt));
  return request;
}

TextSupport RequestBuilder::Support() const {
  if (tokenizer_ == nullptr) return TextSupport::kTokenIds;
  const bool renders =
      Render({{"user", "Hello"}}, /*add_generation_prompt=*/true).ok();
  return renders ? TextSupport::kChat : TextSupport::kText;
}

absl::StatusOr<EngineRequest> RequestBuilder::ApplyOptions(
    const GenerateOptions& options) const {
  EngineRequest request;
  const SamplingParams& defaults = defaults_.sampling;
  request.sampling = {
      .temperature = options.temperature.value_or(defaults.temperature),
      .top_k = options.top_k.value_or(defaults.top_k),
      .top_p = options.top_p.value_or(defaults.top_p),
      .seed = options.seed ? *options.seed : PickSeed()};
  RETURN_IF_ERROR(CheckSamplingParams(request.sampling));

  request.max_tokens = options.max_tokens.value_or(0);
  if (request.max_tokens < 0) {
    return Invalid("max_tokens must be 0 or more, not %d", request.max_tokens);
  }

  if (options.stop_tokens.size() > kMaxStopTokens) {
    return Invalid("stop_tokens has %d ids, over the limit of %d",
                   options.stop_tokens.size(), kMaxStopTokens);
  }
  RETURN_IF_ERROR(CheckInVocabulary("stop_tokens", options.stop_tokens));
  request.stop_tokens = defaults_.eos_tokens;
  for (const TokenId token : options.stop_tokens) {
    AddOnce(token, request.stop_tokens);
  }
  return request;
}

absl::StatusOr<std::string> RequestBuilder::Render(
    const std::vector<Message>& messages, bool add_generation_prompt) const {
  RETURN_IF_ERROR(chat_template_.status());
  nlohmann::ordered_json variables;
  variables["add_generation_prompt"] = add_generation_prompt;
  nlohmann::ordered_json& turns = variables["messages"];
  for (const Message& message : messages) {
    turns.push_back({{"role", message.role}, {"content", message.content}});
  }
  return (*chat_template_)->Render(variables);
}

absl::StatusOr<std::vector<TokenId>> RequestBuilder::Encode(
    const std::string& text, bool add_special_tokens) const {
  if (tokenizer_ == nullptr) return NoTokenizerError();
  RETURN_IF_ERROR(CheckTextSize(text.size()));
  ASSIGN_OR_RETURN(
      std::vector<TokenId> tokens,
      WithContext(tokenizer_->Encode(text, add_special_tokens), "the prompt"));
  RETURN_IF_ERROR(CheckInVocabulary("the tokenized prompt", tokens));
  return tokens;
}

absl::Status RequestBuilder::CheckMessages(
    const std::vector<Message>& messages) const {
  if (messages.empty()) return Invalid("messages is empty; give at least one");
  if (std::ssize(messages) >= info_.context_length) {
    return Invalid("%d messages cannot fit in a context of %d tokens",
                   messages.size(), info_.context_length);
  }
  size_t bytes = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    if (std::ranges::find(kRoles, message.role) == kRoles.end()) {
      return Invalid("messages[%d].role must be one of %s, not \"%.40s\"", i,
                     absl::StrJoin(kRoles, ", "), message.role);
    }
    if (!message.images.empty()) {
      return Invalid("messages[%d].images: this model does not accept images",
                     i);
    }
    bytes += message.content.size();
  }
  return CheckTextSize(bytes);
}

absl::Status RequestBuilder::CheckTextSize(size_t bytes) const {
  const size_t limit = std::max(
      kBytesAlwaysAllowed, kMaxBytesPerContextToken * info_.context_length);
  if (bytes <= limit) return absl::OkStatus();
  return Invalid(
      "the prompt has %d bytes, over the limit of %d for a context of "
      "%d tokens; shorten it",
      bytes, limit, info_.context_length);
}

absl::Status RequestBuilder::CheckPrompt(
    const std::vector<TokenId>& prompt) const {
  if (prompt.empty()) return Invalid("the prompt is empty");
  if (std::ssize(prompt) < info_.context_length) return absl::OkStatus();
  return Invalid(
      "the prompt has %d tokens, but the context holds %d, at least 1 of them "
      "for the answer; shorten it",
      prompt.size(), info_.context_length);
}

absl::Status RequestBuilder::CheckInVocabulary(
    const char* field, const std::vector<TokenId>& tokens) const {
  const auto stray = std::ranges::find_if_not(
      tokens, [this](TokenId token) { return InVocabulary(token); });
  if (stray == tokens.end()) return absl::OkStatus();
  return Invalid("%s holds id %d, but the model's ids run from 0 to %d", field,
                 *stray, info_.vocab_size - 1);
}

bool RequestBuilder::InVocabulary(TokenId token) const {
  return token >= 0 && token < info_.vocab_size;
}

}  // namespace lockstep
