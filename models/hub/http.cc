#include "models/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "models/hub/names.h"

namespace lockstep::hub {
namespace {

// From this version on, libcurl drops credentials when a redirect changes the
// scheme or the port, and not only the host.
static_assert(LIBCURL_VERSION_NUM >= 0x075301);

using CurlLong = long;  // NOLINT(google-runtime-int): libcurl's own type.

constexpr std::chrono::seconds kConnectTimeout(10);

CURL* NewHandle() {
  static const CURLcode kInitialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = kInitialized == CURLE_OK ? curl_easy_init() : nullptr;
  CHECK(curl != nullptr);
  return curl;
}

int ResponseStatus(CURL* curl) {
  CurlLong status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

std::string Header(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  const CURLHcode found =
      curl_easy_header(curl, name, 0, CURLH_HEADER, /*request=*/-1, &header);
  return found == CURLHE_OK ? header->value : "";
}

struct Transfer {
  static size_t OnData(char* data, size_t /*size*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    const int code = ResponseStatus(transfer.curl);
    if (!HttpResponse{code}.ok()) return 0;  // An error page is not read.
    const int64_t start = code == 206 ? transfer.offset : 0;
    transfer.status = transfer.sink(start + transfer.received, {data, count});
    transfer.received += static_cast<int64_t>(count);
    return transfer.status.ok() ? count : 0;
  }

  CURL* curl;
  HttpClient::BodySink sink;
  int64_t offset;
  int64_t received = 0;
  absl::Status status;
};

absl::Status TransportError(CURLcode code, std::string_view detail) {
  const std::string reason =
      Printable(detail.empty() ? curl_easy_strerror(code) : detail);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return Error(absl::StatusCode::kFailedPrecondition,
                   "%s; if a proxy or a mirror has its own certificate "
                   "authority, point REQUESTS_CA_BUNDLE at it",
                   reason);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS:
      return Error(absl::StatusCode::kFailedPrecondition,
                   "%s; check HF_ENDPOINT", reason);
    default:
      return absl::UnavailableError(reason);
  }
}

}  // namespace

HttpClient::HttpClient(Settings settings, std::chrono::seconds timeout)
    : settings_(std::move(settings)),
      timeout_(timeout),
      curl_(NewHandle(), curl_easy_cleanup) {}

void HttpClient::Configure(const std::string& url, int64_t offset) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(
      curl, CURLOPT_PROTOCOLS_STR,
      settings_.endpoint.starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
                   CurlLong{std::min(timeout_, kConnectTimeout).count()});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, CurlLong{timeout_.count()});
  if (!settings_.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  }
  if (!settings_.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
  }
  if (!settings_.token.empty() && url.starts_with(settings_.endpoint + "/")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  if (offset > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE,
                     absl::StrFormat("%d-", offset).c_str());
  }
}

absl::StatusOr<HttpResponse> HttpClient::Get(const std::string& url,
                                             int64_t offset, BodySink sink) {
  Configure(url, offset);
  CURL* curl = curl_.get();
  Transfer transfer{curl, sink, offset};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::OnData);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  RETURN_IF_ERROR(transfer.status);
  HttpResponse response{.status = ResponseStatus(curl),
                        .error_code = Header(curl, "X-Error-Code"),
                        .error_message = Header(curl, "X-Error-Message"),
                        .link = Header(curl, "Link")};
  const bool left_error_page = code == CURLE_WRITE_ERROR && !response.ok();
  if (code != CURLE_OK && !left_error_page) {
    return TransportError(code, detail.data());
  }
  return response;
}

}  // namespace lockstep::hub
