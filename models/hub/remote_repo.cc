#include "models/hub/remote_repo.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep::hub {
namespace {

using absl::StatusCode;

constexpr int64_t kMaxPageBytes = int64_t{32} << 20;
constexpr int kMaxPages = 200;  // The hub puts 1,000 files on one.
constexpr std::chrono::milliseconds kFirstPause(250);

// Reads a header such as: <https://host/page2>; rel="next"
std::string NextUrl(std::string_view link) {
  const size_t next = link.find("rel=\"next\"");
  if (next == std::string_view::npos) return "";
  const size_t open = link.rfind('<', next);
  const size_t close = link.rfind('>', next);
  if (close == std::string_view::npos || open > close) return "";
  return std::string(link.substr(open + 1, close - open - 1));
}

}  // namespace

RemoteRepo::RemoteRepo(const Settings& settings, RepoName name,
                       Patience patience)
    : endpoint_(settings.endpoint),
      has_token_(!settings.token.empty()),
      name_(std::move(name)),
      attempts_(patience.attempts),
      http_(settings, patience.timeout) {}

absl::StatusOr<std::string> RemoteRepo::ResolveCommit() {
  if (IsHash(name_.revision, kSha1Digits)) return name_.revision;
  ASSIGN_OR_RETURN(
      const Page page,
      GetPage(absl::StrFormat("%s/api/models/%s/revision/%s", endpoint_,
                              name_.id, UrlEscape(name_.revision))));
  absl::StatusOr<std::string> commit = ParseCommit(page.body);
  RETURN_IF_ERROR(Unreadable(commit.status()));
  return commit;
}

absl::StatusOr<Listing> RemoteRepo::ListFiles(std::string_view commit) {
  std::string url = absl::StrFormat("%s/api/models/%s/tree/%s?recursive=true",
                                    endpoint_, name_.id, commit);
  Listing listing;
  for (int pages = 0; pages < kMaxPages; ++pages) {
    ASSIGN_OR_RETURN(Page page, GetPage(url));
    RETURN_IF_ERROR(Unreadable(ParseTreePage(page.body, listing)));
    if (page.next_url.empty()) return listing;
    url = std::move(page.next_url);
  }
  return Unreadable(Invalid("the list of files has over %d pages", kMaxPages));
}

absl::Status RemoteRepo::Read(std::string_view commit, std::string_view path,
                              int64_t offset, int64_t size,
                              HttpClient::BodySink sink) {
  const std::string url = absl::StrFormat(
      "%s/%s/resolve/%s/%s", endpoint_, name_.id, commit, UrlEscape(path, "/"));
  int64_t furthest = offset;
  const auto take = [&](int64_t position, std::string_view bytes) {
    offset = position + std::ssize(bytes);
    furthest = std::max(furthest, offset);
    if (offset <= size) return sink(position, bytes);
    return Error(StatusCode::kDataLoss, "%s sent more than the file's %d bytes",
                 endpoint_, size);
  };
  const auto attempt = [&]() -> absl::Status {
    if (offset == size) return absl::OkStatus();
    ASSIGN_OR_RETURN(const HttpResponse response, http_.Get(url, offset, take));
    RETURN_IF_ERROR(Explain(response));
    if (offset == size) return absl::OkStatus();
    return Error(StatusCode::kUnavailable, "only %d of %d bytes came", offset,
                 size);
  };
  return Retry(attempt, furthest);
}

absl::StatusOr<RemoteRepo::Page> RemoteRepo::GetPage(const std::string& url) {
  Page page;
  const auto take = [&](int64_t position, std::string_view bytes) {
    if (position > kMaxPageBytes) {
      return Unreadable(Invalid("it is over %d bytes long", kMaxPageBytes));
    }
    page.body += bytes;
    return absl::OkStatus();
  };
  const auto attempt = [&]() -> absl::Status {
    page.body.clear();
    ASSIGN_OR_RETURN(const HttpResponse response, http_.Get(url, 0, take));
    page.next_url = NextUrl(response.link);
    return Explain(response);
  };
  RETURN_IF_ERROR(Retry(attempt, /*progress=*/0));
  return page;
}

absl::Status RemoteRepo::Retry(absl::FunctionRef<absl::Status()> attempt,
                               const int64_t& progress) const {
  for (int failures = 0;;) {
    const int64_t before = progress;
    absl::Status status = attempt();
    if (!absl::IsUnavailable(status)) return status;
    failures = progress > before ? 1 : failures + 1;
    if (failures >= attempts_) {
      return Error(StatusCode::kUnavailable,
                   "cannot download from %s (%s); check the network and "
                   "HF_ENDPOINT, then try again",
                   endpoint_, status.message());
    }
    LogWarning("%s: %s; trying again", name_.id, status.message());
    std::this_thread::sleep_for(kFirstPause * (1 << (failures - 1)));
  }
}

absl::Status RemoteRepo::Explain(const HttpResponse& response) const {
  if (response.ok()) return absl::OkStatus();
  const int status = response.status;
  std::string answer = absl::StrFormat("HTTP %d", status);
  if (!response.error_message.empty()) {
    absl::StrAppendFormat(&answer, ": %s", Printable(response.error_message));
  }
  const char* token_advice =
      has_token_ ? "check that HF_TOKEN is valid and may read it"
                 : "set HF_TOKEN to a token that may read it";
  if (response.error_code == "GatedRepo") {
    return Error(StatusCode::kPermissionDenied,
                 "the model is gated (%s); ask for access at %s/%s, and %s",
                 answer, endpoint_, name_.id, token_advice);
  }
  if (response.error_code == "RevisionNotFound") {
    return Error(StatusCode::kNotFound,
                 "it has no branch, tag or commit \"%s\"", name_.revision);
  }
  if (response.error_code == "EntryNotFound") {
    return Error(StatusCode::kNotFound, "%s lacks the file", endpoint_);
  }
  // The hub answers 401 for a model that does not exist, to hide private ones.
  if (status == 401 || status == 404) {
    return Error(StatusCode::kNotFound,
                 "no such folder here, and no such model at %s (%s); check the "
                 "spelling, or if the model is private, %s",
                 endpoint_, answer, token_advice);
  }
  if (status == 403) {
    return Error(StatusCode::kPermissionDenied, "%s refuses access (%s); %s",
                 endpoint_, answer, token_advice);
  }
  if (status == 408 || status == 429 || status >= 500) {
    return absl::UnavailableError(answer);
  }
  return Unreadable(absl::UnknownError(answer));
}

absl::Status RemoteRepo::Unreadable(const absl::Status& status) const {
  if (status.ok()) return status;
  return Error(StatusCode::kFailedPrecondition,
               "cannot use the answer of %s (%s); check HF_ENDPOINT", endpoint_,
               Printable(std::string(status.message())));
}

}  // namespace lockstep::hub
