#include "services/text/model_text.h"

#include <array>

#include "core/logging.h"
#include "core/status_macros.h"
#include "services/text/request_error.h"
#include "services/text/tool_call_parser.h"

namespace lockstep {
namespace {

void AddIfFound(std::optional<TokenId> token, std::vector<TokenId>& tokens) {
  if (token) tokens.push_back(*token);
}

}  // namespace

absl::StatusOr<ModelText> ModelText::Load(const EngineInfo& info,
                                          const TextAssets& assets) {
  ModelText text(info.vocab_size);
  ASSIGN_OR_RETURN(text.defaults_,
                   ParseGenerationConfig(assets.generation_config_json));
  std::vector<TokenId>& eos_tokens = text.defaults_.eos_tokens;
  eos_tokens.insert(eos_tokens.end(), info.eos_tokens.begin(),
                    info.eos_tokens.end());
  // The model can never draw these, and an engine may refuse them.
  for (auto* tokens : {&eos_tokens, &text.defaults_.suppress_tokens}) {
    std::erase_if(*tokens, [&](TokenId token) {
      return token < 0 || token >= info.vocab_size;
    });
  }
  if (assets.tokenizer_json.empty() && assets.tokenizer_model.empty()) {
    LogWarning(
        "%s has no tokenizer.json or tokenizer.model, so it takes only token "
        "ids",
        info.model_name);
    text.chat_template_ = text.RequireTokenizer();
  } else {
    RETURN_IF_ERROR(text.LoadTokenizer(assets));
    text.LoadChatTemplate(assets);
  }
  return text;
}

TextSupport ModelText::Support() const {
  if (tokenizer_ == nullptr) return TextSupport::kTokenIds;
  const std::array<Message, 1> messages = {{{"user", "Hello"}}};
  return Render({.messages = messages}).ok() ? TextSupport::kChat
                                             : TextSupport::kText;
}

absl::Status ModelText::RequireTokenizer() const {
  if (tokenizer_ != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the model has no tokenizer.json or tokenizer.model, so it takes no "
      "text; send token ids as prompt_ids");
}

absl::StatusOr<std::string> ModelText::Render(
    const Conversation& conversation) const {
  RETURN_IF_ERROR(chat_template_.status());
  if (!conversation.tools.empty() && !shows_tools_) {
    return Blame("tools", Invalid("the model's chat template does not show "
                                  "tools, so the model cannot call them"));
  }
  return RenderConversation(**chat_template_, conversation);
}

absl::Status ModelText::LoadTokenizer(const TextAssets& assets) {
  ASSIGN_OR_RETURN(tokenizer_, Tokenizer::FromAssets(assets));
  ASSIGN_OR_RETURN(const auto special_tokens, ReadSpecialTokens(assets));
  if (const auto eos = special_tokens.find("eos_token");
      eos != special_tokens.end()) {
    AddIfFound(Find(eos->second), defaults_.eos_tokens);
  }
  // Llama 3 ends a turn with this when it awaits a tool's result.
  AddIfFound(Find("<|eom_id|>"), turn_ends_);
  AddIfFound(Find(ToolCallParser::kOpenTag), tool_tags_);
  AddIfFound(Find(ToolCallParser::kCloseTag), tool_tags_);
  const std::optional<TokenId> open = Find("<think>");
  const std::optional<TokenId> close = Find("</think>");
  if (open && close) markers_ = {*open, *close};
  return absl::OkStatus();
}

void ModelText::LoadChatTemplate(const TextAssets& assets) {
  chat_template_ = ChatTemplate::Load(assets);
  if (chat_template_.ok()) {
    AddIfFound(FindEndOfTurn(), turn_ends_);
    shows_tools_ = ShowsTools();
  } else if (absl::IsNotFound(chat_template_.status())) {
    chat_template_ = absl::FailedPreconditionError(
        "the model has no chat template, in chat_template.jinja or in "
        "tokenizer_config.json; use Generate (`lockstep generate`, "
        "/v1/completions) or an "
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
std::optional<TokenId> ModelText::FindEndOfTurn() const {
  const std::string answer = "LOCKSTEP ANSWER";
  const std::array<Message, 2> messages = {
      {{"user", "Hello"}, {"assistant", answer}}};
  const auto text =
      Render({.messages = messages, .add_generation_prompt = false});
  const size_t start = text.ok() ? text->rfind(answer) : std::string::npos;
  if (start == std::string::npos) return std::nullopt;
  const std::string_view rest =
      std::string_view(*text).substr(start + answer.size());
  const auto after = tokenizer_->Encode(rest, /*add_special_tokens=*/false);
  if (!after.ok() || after->empty()) return std::nullopt;
  const TokenId token = after->front();
  if (!tokenizer_->IsSpecial(token) || token >= vocab_size_) {
    return std::nullopt;
  }
  return token;
}

bool ModelText::ShowsTools() const {
  const std::array<Message, 1> messages = {{{"user", "Hello"}}};
  const std::array<Tool, 1> tools = {{{.name = "lockstep_tool"}}};
  const auto text = Render({.messages = messages, .tools = tools});
  // A template that fails here can say for itself what a request lacks.
  return !text.ok() || text->find(tools[0].name) != std::string::npos;
}

std::optional<TokenId> ModelText::Find(std::string_view spelling) const {
  const std::optional<TokenId> token = tokenizer_->FindToken(spelling);
  return token < vocab_size_ ? token : std::nullopt;
}

}  // namespace lockstep
