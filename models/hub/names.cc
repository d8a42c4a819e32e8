#include "models/hub/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "core/status_macros.h"

namespace lockstep::hub {
namespace {

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The hub's rule for an owner or a name. "--" separates them in the cache.
bool IsIdPart(std::string_view part) {
  const auto allowed = [](char c) {
    return IsWordCharacter(c) || c == '-' || c == '.';
  };
  return !part.empty() && part.size() <= 96 &&
         std::ranges::all_of(part, allowed) && IsWordCharacter(part.front()) &&
         IsWordCharacter(part.back()) &&
         part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

bool IsId(std::string_view id) {
  const size_t slash = id.find('/');
  return IsIdPart(id.substr(0, slash)) &&
         (slash == std::string_view::npos || IsIdPart(id.substr(slash + 1)));
}

}  // namespace

absl::StatusOr<RepoName> RepoName::Parse(std::string_view text) {
  const size_t at = text.find('@');
  RepoName name{std::string(text.substr(0, at))};
  if (!IsId(name.id)) {
    return Error(
        absl::StatusCode::kNotFound,
        "there is no folder \"%s\", and that is not a Hugging Face id, "
        "which reads owner/name",
        absl::Utf8SafeCEscape(std::string(text)));
  }
  if (at == std::string_view::npos) return name;
  name.revision = text.substr(at + 1);
  if (!IsSafeRelativePath(name.revision)) {
    return Invalid("\"%s\": expected a branch, a tag or a commit after the @",
                   absl::Utf8SafeCEscape(std::string(text)));
  }
  return name;
}

bool IsHash(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool IsSafeRelativePath(std::string_view path) {
  const std::string enclosed = absl::StrFormat("/%s/", path);
  return path.size() <= 255 && std::ranges::all_of(path, absl::ascii_isprint) &&
         std::ranges::none_of(
             std::initializer_list<const char*>{"//", "/./", "/../", "\\"},
             [&](const char* bad) { return absl::StrContains(enclosed, bad); });
}

std::string UrlEscape(std::string_view text, std::string_view keep) {
  std::string escaped;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c) ||
        keep.find(c) != std::string_view::npos) {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char c : text.substr(0, 400)) {
    printable +=
        absl::ascii_isprint(c) ? std::string(1, c) : absl::CHexEscape({&c, 1});
  }
  return printable;
}

}  // namespace lockstep::hub
