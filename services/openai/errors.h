#ifndef LOCKSTEP_SERVICES_OPENAI_ERRORS_H_
#define LOCKSTEP_SERVICES_OPENAI_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "services/openai/http/exchange.h"

namespace lockstep::openai {

// A model's error, with fields under the names that they have in HTTP.
absl::Status WithHttpNames(const absl::Status& error);

// `error` with the field `from` called `to`, in its blame and its message.
absl::Status RenameField(const absl::Status& error, std::string_view from,
                         std::string_view to);

// The HTTP status of `error`, and a body in OpenAI's shape.
http::Reply ReplyForError(const absl::Status& error);

// The same for an error that has no absl::StatusCode of its own.
http::Reply ReplyForError(int status, std::string_view code,
                          std::string_view message,
                          std::string_view param = "");

http::Reply WrongMethod(const http::Head& head, const char* allowed);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_ERRORS_H_
