#ifndef LOCKSTEP_MODELS_HUB_NAMES_H_
#define LOCKSTEP_MODELS_HUB_NAMES_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::hub {

// Checks on the names that become paths in the cache or parts of a URL.

// A model on the hub, at a branch, a tag or a commit.
struct RepoName {
  // Reads "owner/name" or "name", then optionally "@revision".
  static absl::StatusOr<RepoName> Parse(std::string_view text);

  std::string id;
  std::string revision = "main";
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

// Whether `text` is so many digits of lower-case hex.
bool IsHash(std::string_view text, size_t digits);

// Whether `path`, joined to a folder, names something inside that folder and
// is fit to print.
bool IsSafeRelativePath(std::string_view path);

// Percent-encodes all but letters, digits, "-._~" and the characters in `keep`.
std::string UrlEscape(std::string_view text, std::string_view keep = "");

// Text for an error message, cut short. Control characters and bytes that are
// not ASCII are escaped, since a server may send anything.
std::string Printable(std::string_view text);

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_NAMES_H_
