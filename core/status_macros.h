#ifndef LOCKSTEP_CORE_STATUS_MACROS_H_
#define LOCKSTEP_CORE_STATUS_MACROS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

// Returns from the enclosing function if `expr` yields an error.
#define RETURN_IF_ERROR(expr)                                           \
  do {                                                                  \
    if (::absl::Status lockstep_status = (expr); !lockstep_status.ok()) \
      return lockstep_status;                                           \
  } while (false)

// Assigns the value of the StatusOr `expr` to `lhs`, or returns its error.
#define ASSIGN_OR_RETURN(lhs, expr) \
  LOCKSTEP_ASSIGN_OR_RETURN(LOCKSTEP_CONCAT(status_or_, __LINE__), lhs, expr)

// NOLINTBEGIN(bugprone-macro-parentheses): `lhs` may be a declaration.
#define LOCKSTEP_ASSIGN_OR_RETURN(temporary, lhs, expr)      \
  auto temporary = (expr);                                   \
  if (!temporary.ok()) return std::move(temporary).status(); \
  lhs = *std::move(temporary)
// NOLINTEND(bugprone-macro-parentheses)

#define LOCKSTEP_CONCAT(a, b) LOCKSTEP_CONCAT_EXPANDED(a, b)
#define LOCKSTEP_CONCAT_EXPANDED(a, b) a##b

namespace lockstep {

// An error with a printf-style message.
template <typename... Args>
absl::Status Error(absl::StatusCode code,
                   const absl::FormatSpec<Args...>& format,
                   const Args&... args) {
  return {code, absl::StrFormat(format, args...)};
}

// The commonest error: the caller's input is wrong.
template <typename... Args>
absl::Status Invalid(const absl::FormatSpec<Args...>& format,
                     const Args&... args) {
  return Error(absl::StatusCode::kInvalidArgument, format, args...);
}

// `status` with "`context`: " before its message. OK stays OK.
inline absl::Status WithContext(const absl::Status& status,
                                std::string_view context) {
  if (status.ok()) return status;
  return Error(status.code(), "%s: %s", context, status.message());
}

template <typename T>
absl::StatusOr<T> WithContext(absl::StatusOr<T> result,
                              std::string_view context) {
  if (result.ok()) return result;
  return WithContext(result.status(), context);
}

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_STATUS_MACROS_H_
