#include "models/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/file.h"
#include "core/status_macros.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

// The first of the variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names,
                     const std::string& otherwise = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool IsTrue(const std::string& value) {
  const std::string upper = absl::AsciiStrToUpper(value);
  return upper == "1" || upper == "ON" || upper == "YES" || upper == "TRUE";
}

std::string HomeFolder() {
  if (std::string home = Variable({"HOME"}); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "/";
}

absl::StatusOr<std::string> ReadToken(const fs::path& hf_home) {
  std::string source = "HF_TOKEN";
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    source = ExpandHome(Variable({"HF_TOKEN_PATH"}, hf_home / "token"));
    std::error_code error;
    if (!fs::exists(source, error)) return "";
    ASSIGN_OR_RETURN(token, ReadTextFile(source, /*max_bytes=*/16384));
  }
  absl::StripAsciiWhitespace(&token);
  // It goes into a header as it is.
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("%s: a token is one word of ASCII; copy it again", source);
  }
  return token;
}

absl::StatusOr<std::string> ReadEndpoint() {
  std::string endpoint = Variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    return Invalid("HF_ENDPOINT must start with https:// or http://");
  }
  return endpoint;
}

}  // namespace

fs::path ExpandHome(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return HomeFolder().append(path.substr(1));
}

absl::StatusOr<Settings> Settings::FromEnvironment() {
  const fs::path caches = Variable({"XDG_CACHE_HOME"}, "~/.cache");
  const fs::path home =
      ExpandHome(Variable({"HF_HOME"}, caches / "huggingface"));

  Settings settings;
  std::error_code error;
  settings.cache = fs::absolute(
      ExpandHome(
          Variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
      error);
  if (error) return Invalid("cannot find the hub cache: %s", error.message());
  settings.offline =
      IsTrue(Variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  ASSIGN_OR_RETURN(settings.endpoint, ReadEndpoint());
  if (!settings.offline &&
      !IsTrue(Variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
    ASSIGN_OR_RETURN(settings.token, ReadToken(home));
  }
  settings.ca_file =
      Variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  settings.ca_folder = Variable({"SSL_CERT_DIR"});

  if (const std::string timeout = Variable({"HF_HUB_DOWNLOAD_TIMEOUT"});
      !timeout.empty()) {
    int seconds = 0;
    if (!absl::SimpleAtoi(timeout, &seconds) || seconds <= 0) {
      return Invalid(
          "HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of "
          "seconds, 1 or more");
    }
    settings.stall_timeout = std::chrono::seconds(seconds);
  }
  return settings;
}

}  // namespace lockstep::hub
