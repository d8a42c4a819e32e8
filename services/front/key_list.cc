#include "services/front/key_list.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// Well within the 8 KiB that servers and proxies allow for headers.
constexpr size_t kMaxKeyBytes = 1024;
constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseKeys(std::string_view text) {
  std::vector<std::string> keys;
  int number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(text.data(), text.size()), '\n')) {
    ++number;
    // A variable set from a file, or files that were joined, keep their marks.
    const absl::string_view key =
        absl::StripAsciiWhitespace(absl::StripPrefix(line, kByteOrderMark));
    if (key.size() > kMaxKeyBytes ||
        !std::ranges::all_of(key, absl::ascii_isgraph)) {
      return Invalid(
          "line %d cannot travel in a header; a key is at most %d visible "
          "ASCII characters, with no spaces",
          number, kMaxKeyBytes);
    }
    if (!key.empty()) keys.emplace_back(key);
  }
  if (keys.empty()) return Invalid("it holds no key");
  return keys;
}

}  // namespace lockstep
