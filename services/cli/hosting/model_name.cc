#include "services/cli/hosting/model_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"

namespace lockstep {

std::string NameOfModelAt(const std::filesystem::path& folder) {
  constexpr std::string_view kPrefix = "models--";
  const std::filesystem::path parent = folder.parent_path();
  const std::string repository = parent.parent_path().filename();
  if (parent.filename() != "snapshots" || !repository.starts_with(kPrefix)) {
    return folder.filename();
  }
  return absl::StrReplaceAll(repository.substr(kPrefix.size()), {{"--", "/"}});
}

absl::Status CheckModelName(std::string_view name) {
  constexpr size_t kMaxBytes = 256;
  if (name.size() > kMaxBytes || !tokenization::IsUtf8(name) ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid(
        "`name` must be at most %d bytes of UTF-8, with no control characters",
        kMaxBytes);
  }
  return absl::OkStatus();
}

}  // namespace lockstep
