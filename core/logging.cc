#include "core/logging.h"

#include <cstdlib>
#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_color_sinks.h"

namespace lockstep {
namespace {

bool writes_json = false;

spdlog::logger* NewLogger(std::string_view name) {
  auto* logger = new spdlog::logger(
      std::string(name),
      std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  logger->set_pattern("%H:%M:%S.%e %^%-7l%$ [%n] %v");
  return logger;
}

// Never destroyed: other threads may log while the process exits.
spdlog::logger& Logger() {
  static spdlog::logger& logger = *NewLogger("lockstep");
  return logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  switch (level) {
    case LogLevel::kDebug:
      return spdlog::level::debug;
    case LogLevel::kInfo:
      return spdlog::level::info;
    case LogLevel::kWarning:
      return spdlog::level::warn;
    case LogLevel::kError:
      break;
  }
  return spdlog::level::err;
}

std::string EscapeControls(std::string_view text) {
  std::string escaped;
  // In UTF-8 the controls U+0080 to U+009F are C2 80 to C2 9F.
  const auto starts_c1 = [text](size_t i) {
    return text[i] == '\xC2' && i + 1 < text.size() &&
           (text[i + 1] & 0xE0) == 0x80;
  };
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::ascii_iscntrl(text[i]) || starts_c1(i) ||
        (i > 0 && starts_c1(i - 1))) {
      absl::StrAppendFormat(&escaped, "\\x%02x", text[i]);
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

std::string TextFields(std::string_view message, std::string_view request_id) {
  if (request_id.empty()) return EscapeControls(message);
  return EscapeControls(absl::StrFormat("request %s: %s", request_id, message));
}

// The fields that follow those of the logger's pattern.
std::string JsonFields(std::string_view message, std::string_view request_id) {
  const auto quote = [](std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                     nlohmann::json::error_handler_t::replace);
  };
  std::string fields = R"("message":)" + quote(message);
  if (!request_id.empty()) fields += R"(,"request_id":)" + quote(request_id);
  return fields;
}

}  // namespace

void InitLogging(std::string_view process_name, LogLevel least,
                 LogFormat format) {
  writes_json = format == LogFormat::kJson;
  const std::unique_ptr<spdlog::logger> named(NewLogger(process_name));
  if (writes_json) {
    named->set_pattern(
        R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","process":"%n",%v})",
        spdlog::pattern_time_type::utc);
  }
  named->set_level(ToSpdlog(least));
  Logger().swap(*named);
}

void LogLine(LogLevel level, std::string_view message,
             std::string_view request_id) {
  if (!Logger().should_log(ToSpdlog(level))) return;
  const std::string line = writes_json ? JsonFields(message, request_id)
                                       : TextFields(message, request_id);
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

void CheckFailed(const char* file, int line, const char* condition) {
  LogError("internal error at %s:%d: %s is false", file, line, condition);
  std::abort();
}

}  // namespace lockstep
