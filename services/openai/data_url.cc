#include "services/openai/data_url.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/status_macros.h"

namespace lockstep::openai {

absl::StatusOr<std::string> DecodeDataUrl(std::string_view url) {
  const absl::string_view text =
      absl::StripAsciiWhitespace(absl::string_view(url.data(), url.size()));
  if (!absl::StartsWithIgnoreCase(text, "data:")) {
    return Invalid(
        "must be a data URL, as in data:image/png;base64,iVBOR...; the server "
        "fetches nothing");
  }
  const size_t comma = text.find(',');
  if (comma == absl::string_view::npos ||
      !absl::EndsWithIgnoreCase(text.substr(0, comma), "base64")) {
    return Invalid("must have \";base64,\" before its data");
  }
  std::string digits(text.substr(comma + 1));
  if (digits.find('%') != std::string::npos) {
    absl::StrReplaceAll({{"%2B", "+"},
                         {"%2b", "+"},
                         {"%2F", "/"},
                         {"%2f", "/"},
                         {"%3D", "="},
                         {"%3d", "="},
                         {"%0A", ""},
                         {"%0a", ""},
                         {"%0D", ""},
                         {"%0d", ""}},
                        &digits);
  }
  std::string bytes;
  if (absl::Base64Unescape(digits, &bytes) ||
      absl::WebSafeBase64Unescape(digits, &bytes)) {
    return bytes;
  }
  return Invalid("does not hold valid base64");
}

}  // namespace lockstep::openai
