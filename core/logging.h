#ifndef LOCKSTEP_CORE_LOGGING_H_
#define LOCKSTEP_CORE_LOGGING_H_

#include <string_view>

#include "absl/strings/str_format.h"

// Ends the process if `condition` is false, in every build. It is for our own
// bugs; bad input gets an absl::Status.
#define CHECK(condition) \
  ((condition) ? void(0) \
               : ::lockstep::CheckFailed(__FILE__, __LINE__, #condition))

namespace lockstep {

enum class LogLevel { kDebug, kInfo, kWarning, kError };
enum class LogFormat { kText, kJson };

// Names this process in each line, such as "router" or "rank 1", and drops
// lines below `least`. Call it before other threads log.
void InitLogging(std::string_view process_name, LogLevel least,
                 LogFormat format = LogFormat::kText);

// Writes one line to standard error. Control characters are escaped, so text
// from a client cannot forge a line or drive the terminal. Thread-safe.
void LogLine(LogLevel level, std::string_view message,
             std::string_view request_id = {});

template <typename... Args>
void LogDebug(const absl::FormatSpec<Args...>& format, const Args&... args) {
  LogLine(LogLevel::kDebug, absl::StrFormat(format, args...));
}

template <typename... Args>
void LogInfo(const absl::FormatSpec<Args...>& format, const Args&... args) {
  LogLine(LogLevel::kInfo, absl::StrFormat(format, args...));
}

template <typename... Args>
void LogWarning(const absl::FormatSpec<Args...>& format, const Args&... args) {
  LogLine(LogLevel::kWarning, absl::StrFormat(format, args...));
}

template <typename... Args>
void LogError(const absl::FormatSpec<Args...>& format, const Args&... args) {
  LogLine(LogLevel::kError, absl::StrFormat(format, args...));
}

[[noreturn]] void CheckFailed(const char* file, int line,
                              const char* condition);

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_LOGGING_H_
