#include "core/json.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "core/file.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

// The parser's own depth callback makes parsing quadratic, so count here.
bool NestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<nlohmann::json> ParseJson(std::string_view text) {
  if (NestsTooDeeply(text)) {
    return Invalid("JSON nests deeper than %d levels", kMaxJsonDepth);
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // what() reads "[json.exception.parse_error.101] parse error at ...".
    const std::string_view what = error.what();
    // It quotes the input, which need not be UTF-8.
    std::string reason(what.substr(what.find("] ") + 2, 200));
    std::ranges::replace_if(
        reason, [](char c) { return !absl::ascii_isprint(c); }, '?');
    return Invalid("not valid JSON: %s", reason);
  }
}

absl::StatusOr<nlohmann::json> ReadJsonObject(
    const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  ASSIGN_OR_RETURN(nlohmann::json json,
                   WithContext(ParseJson(text), path.native()));
  if (!json.is_object()) {
    return Invalid("%s: expected a JSON object", path.native());
  }
  return json;
}

}  // namespace lockstep
