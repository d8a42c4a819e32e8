#include "services/cli/terminal/text_input.h"

#include <cerrno>
#include <cstdio>
#include <string_view>

#include "core/file.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr size_t kMaxInputBytes = 8 << 20;

absl::Status CheckSize(const std::string& text) {
  if (text.size() <= kMaxInputBytes) return absl::OkStatus();
  return Invalid("standard input is longer than the limit of %d bytes",
                 kMaxInputBytes);
}

}  // namespace

absl::StatusOr<std::string> ReadStandardInput() {
  std::string text;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<std::string> line, ReadLine());
    if (!line) break;
    text += *line;
    text += '\n';
    RETURN_IF_ERROR(CheckSize(text));
  }
  if (!text.empty()) text.pop_back();
  return text;
}

absl::StatusOr<std::optional<std::string>> ReadLine() {
  std::string line;
  int byte = 0;
  while ((byte = std::getchar()) != EOF && byte != '\n') {
    line += static_cast<char>(byte);
    RETURN_IF_ERROR(CheckSize(line));
  }
  if (std::ferror(stdin) != 0) {
    if (errno != EINTR) return ErrnoError("standard input");
    std::clearerr(stdin);
    return absl::CancelledError("interrupted");
  }
  if (byte == EOF && line.empty()) return std::nullopt;
  if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF")) {
    return Invalid("standard input is UTF-16; save it as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace lockstep
