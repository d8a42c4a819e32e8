#include "services/openai/tokenize.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "services/openai/conversation.h"
#include "services/openai/errors.h"
#include "services/openai/logprobs.h"
#include "services/openai/request_body.h"
#include "services/text/refusal_series.h"

namespace lockstep::openai {
namespace {

// A call whose one result is on its way.
template <typename Result>
struct UnaryCall {
  Admission::Ticket ticket;
  Pending<Result> pending;
  std::function<Json(const Result&)> print;
};

template <typename Result>
using StartedCall = absl::StatusOr<std::shared_ptr<UnaryCall<Result>>>;

size_t ResultBytes(const std::string& text) { return text.size(); }
size_t ResultBytes(const Tokenization& tokens) {
  return 8 * (tokens.ids.size() + tokens.pieces.size());
}

template <typename Result>
void SendResult(http::Exchange& exchange, UnaryCall<Result>& call) {
  const auto result =
      std::make_shared<absl::StatusOr<Result>>(call.pending.Take());
  if (!result->ok()) {
    exchange.Fail(WithHttpNames(result->status()));
    return;
  }
  exchange.Compute(
      ResultBytes(**result),
      [result, print = call.print] { return Dump(print(**result)); },
      [&exchange](std::string json) {
        exchange.Send({.body = std::move(json)});
      });
}

template <typename Result>
void AnswerUnary(FrontState& state, http::Exchange& exchange,
                 const http::Body& text,
                 StartedCall<Result> (*start)(FrontState&, RequestBody&)) {
  exchange.Compute(
      text->size(),
      [&state, text, start]() -> StartedCall<Result> {
        ASSIGN_OR_RETURN(
            RequestBody body,
            RequestBody::Parse(*text, state.limits.request.max_json_depth));
        return start(state, body);
      },
      [&exchange](const StartedCall<Result>& started) {
        if (!started.ok()) {
          CountRefusal(started.status());
          exchange.Fail(started.status());
          return;
        }
        exchange.Keep(*started);
        UnaryCall<Result>& call = **started;
        call.pending.OnReady(
            exchange.Waker([&exchange, &call] { SendResult(exchange, call); }));
      });
}

TokenizeInput ReadTokenizeInput(RequestBody& body, TokenizeOptions& options) {
  const Field prompt = body["prompt"];
  if (!body["messages"].given()) {
    if (!prompt.given()) prompt.Refuse("or messages is required");
    return prompt.String().value_or("");
  }
  if (prompt.given()) prompt.Refuse("cannot be given together with messages");
  Conversation conversation = ReadConversation(body);
  options.add_generation_prompt =
      body["add_generation_prompt"].Bool().value_or(true);
  options.enable_thinking = conversation.enable_thinking;
  options.tools = std::move(conversation.tools);
  options.template_kwargs_json = std::move(conversation.template_kwargs_json);
  return std::move(conversation.messages);
}

StartedCall<Tokenization> StartTokenize(FrontState& state, RequestBody& body) {
  const std::string name = body["model"].String().value_or("");
  const bool with_pieces = body["return_token_strs"].Bool().value_or(false);
  TokenizeOptions options = {
      .add_special_tokens = body["add_special_tokens"].Bool(),
      .with_pieces = with_pieces};
  TokenizeInput input = ReadTokenizeInput(body, options);
  RETURN_IF_ERROR(body.Finish());
  ASSIGN_OR_RETURN(const auto model, state.models.Find(name));
  ASSIGN_OR_RETURN(auto ticket, state.admission.Admit(1));
  const auto print = [with_pieces, context = model->Info().context_length](
                         const Tokenization& tokens) {
    Json answer = ObjectFor(4);
    answer["count"] = tokens.ids.size();
    answer["max_model_len"] = context;
    answer["tokens"] = tokens.ids;
    Json& pieces = answer["token_strs"] = with_pieces ? Json::array() : Json();
    for (const std::string& piece : tokens.pieces) {
      pieces.push_back(PrintPiece(piece));
    }
    return answer;
  };
  return std::make_shared<UnaryCall<Tokenization>>(UnaryCall<Tokenization>{
      std::move(ticket),
      model->StartTokenize(std::move(input), std::move(options)), print});
}

StartedCall<std::string> StartDetokenize(FrontState& state, RequestBody& body) {
  const std::string name = body["model"].String().value_or("");
  std::vector<TokenId> ids = body["tokens"].Required().Ids();
  const bool skip_special = body["skip_special_tokens"].Bool().value_or(false);
  RETURN_IF_ERROR(body.Finish());
  ASSIGN_OR_RETURN(const auto model, state.models.Find(name));
  ASSIGN_OR_RETURN(auto ticket, state.admission.Admit(1));
  const auto print = [](const std::string& text) {
    Json answer;
    answer["prompt"] = text;
    return answer;
  };
  return std::make_shared<UnaryCall<std::string>>(UnaryCall<std::string>{
      std::move(ticket), model->StartDetokenize(std::move(ids), skip_special),
      print});
}

}  // namespace

void Tokenize(FrontState& state, http::Exchange& exchange,
              const http::Body& body) {
  AnswerUnary<Tokenization>(state, exchange, body, StartTokenize);
}

void Detokenize(FrontState& state, http::Exchange& exchange,
                const http::Body& body) {
  AnswerUnary<std::string>(state, exchange, body, StartDetokenize);
}

}  // namespace lockstep::openai
