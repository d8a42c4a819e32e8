#include "services/openai/errors.h"

#include <array>
#include <string>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "services/openai/json.h"
#include "services/text/request_error.h"

namespace lockstep::openai {
namespace {

using NamePair = std::pair<std::string_view, std::string_view>;
constexpr auto kHttpNames = std::to_array<NamePair>({
    {"arguments_json", "function.arguments"},
    {"ids", "tokens"},
    {"parameters_json", "function.parameters"},
    {"prompt_ids", "prompt"},
    {"prompt_logprobs", "logprobs"},
    {"repeat_penalty", "repetition_penalty"},
    {"stop_strings", "stop"},
    {"stop_tokens", "stop_token_ids"},
    {"template_kwargs_json", "chat_template_kwargs"},
    {"thinking_budget", "thinking_token_budget"},
    {"tool_use", "tool_choice"},
    {"with_pieces", "return_token_strs"},
});

struct ErrorKind {
  int status;
  std::string_view code;  // Empty for none.
};

ErrorKind KindOf(const absl::Status& error) {
  if (IsTooLarge(error)) return {413, "request_too_large"};
  if (IsPastContext(error)) return {400, "context_length_exceeded"};
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return {400, ""};
    case absl::StatusCode::kUnauthenticated:
      return {401, "invalid_api_key"};
    case absl::StatusCode::kNotFound:
      return {404, "model_not_found"};
    case absl::StatusCode::kDeadlineExceeded:
      return {408, "timeout"};
    case absl::StatusCode::kResourceExhausted:
      return {429, "rate_limit_exceeded"};
    case absl::StatusCode::kUnavailable:
      return {503, "unavailable"};
    default:
      return {500, ""};
  }
}

const char* ErrorType(int status) {
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

Json StringOrNull(std::string_view text) {
  return text.empty() ? Json() : Json(text);
}

}  // namespace

absl::Status WithHttpNames(const absl::Status& error) {
  absl::Status renamed = error;
  for (const auto& [from, to] : kHttpNames) {
    renamed = RenameField(renamed, from, to);
  }
  return renamed;
}

absl::Status RenameField(const absl::Status& error, std::string_view from,
                         std::string_view to) {
  const bool blamed = BlamedField(error) == from;
  std::string message(error.message());
  // A name with no underscore may also be a plain word.
  if (from.find('_') != std::string_view::npos) {
    absl::StrReplaceAll({{std::string(from), std::string(to)}}, &message);
  } else if (const size_t at = message.find(from);
             blamed && at != std::string::npos) {
    message.replace(at, from.size(), to);
  }
  absl::Status renamed(error.code(), message);
  error.ForEachPayload([&](absl::string_view type, const absl::Cord& payload) {
    renamed.SetPayload(type, payload);
  });
  return blamed ? Blame(to, renamed) : renamed;
}

http::Reply ReplyForError(const absl::Status& error) {
  const ErrorKind kind = KindOf(error);
  return ReplyForError(kind.status, kind.code, std::string(error.message()),
                       absl::IsNotFound(error) ? "model" : BlamedField(error));
}

http::Reply ReplyForError(int status, std::string_view code,
                          std::string_view message, std::string_view param) {
  Json body;
  Json& error = body["error"];
  error["message"] = message;
  error["type"] = ErrorType(status);
  error["param"] = StringOrNull(param);
  error["code"] = StringOrNull(code);
  http::Reply reply = {.status = status, .body = Dump(body)};
  if (status == 401) reply.headers.emplace_back("WWW-Authenticate: Bearer");
  // OpenAI's clients would send again a request that crashes workers.
  if (status == 500) reply.headers.emplace_back("x-should-retry: false");
  if (status == 429 || status == 503) {
    reply.headers.emplace_back("Retry-After: 1");
  }
  return reply;
}

http::Reply WrongMethod(const http::Head& head, const char* allowed) {
  http::Reply reply =
      ReplyForError(405, "method_not_allowed",
                    absl::StrFormat("%.200s takes %s, not %.20s", head.path,
                                    allowed, head.method));
  reply.headers.push_back(absl::StrFormat("Allow: %s", allowed));
  return reply;
}

}  // namespace lockstep::openai
