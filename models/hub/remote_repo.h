#ifndef LOCKSTEP_MODELS_HUB_REMOTE_REPO_H_
#define LOCKSTEP_MODELS_HUB_REMOTE_REPO_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "models/hub/http.h"
#include "models/hub/listing.h"
#include "models/hub/names.h"
#include "models/hub/settings.h"

namespace lockstep::hub {

// How hard to try before giving up with Unavailable.
struct Patience {
  int attempts;  // In a row that bring nothing new.
  std::chrono::seconds timeout;
};

// One model on the hub. A refusal becomes an error that says what to do.
class RemoteRepo {
 public:
  RemoteRepo(const Settings& settings, RepoName name, Patience patience);

  // The commit that the revision names now.
  absl::StatusOr<std::string> ResolveCommit();

  absl::StatusOr<Listing> ListFiles(std::string_view commit);

  // Passes the bytes from `offset` to `size` to `sink`, resuming after a break.
  // It goes back to 0 if the server cannot resume.
  absl::Status Read(std::string_view commit, std::string_view path,
                    int64_t offset, int64_t size, HttpClient::BodySink sink);

 private:
  struct Page {
    std::string body;
    std::string next_url;  // Empty on the last page.
  };

  absl::StatusOr<Page> GetPage(const std::string& url);
  // Repeats `attempt` while it is Unavailable. A rise in `progress` forgives
  // the failures before it.
  absl::Status Retry(absl::FunctionRef<absl::Status()> attempt,
                     const int64_t& progress) const;
  absl::Status Explain(const HttpResponse& response) const;
  absl::Status Unreadable(const absl::Status& status) const;

  std::string endpoint_;
  bool has_token_;
  RepoName name_;
  int attempts_;
  HttpClient http_;
};

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_REMOTE_REPO_H_
