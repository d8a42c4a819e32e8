#ifndef LOCKSTEP_MODELS_HUB_HTTP_H_
#define LOCKSTEP_MODELS_HUB_HTTP_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "models/hub/settings.h"

namespace lockstep::hub {

// The end of an exchange, after any redirects. An absent header is empty.
struct HttpResponse {
  int status = 0;
  std::string error_code;     // X-Error-Code, such as "GatedRepo".
  std::string error_message;  // X-Error-Message.
  std::string link;           // Link, which leads to the next page.

  bool ok() const { return status == 200 || status == 206; }
};

// Makes GET requests, reusing connections. The token goes to the endpoint's own
// scheme, host and port, and nowhere else. Thread-compatible.
class HttpClient {
 public:
  // Takes the bytes of a successful response that start at `position`.
  using BodySink =
      absl::FunctionRef<absl::Status(int64_t position, std::string_view bytes)>;

  // A request fails if the server is silent for `timeout`.
  HttpClient(Settings settings, std::chrono::seconds timeout);

  // Asks for the body from `offset` on; a server may send all of it instead.
  // Unavailable means that the network failed and a retry may succeed.
  absl::StatusOr<HttpResponse> Get(const std::string& url, int64_t offset,
                                   BodySink sink);

 private:
  void Configure(const std::string& url, int64_t offset);

  Settings settings_;
  std::chrono::seconds timeout_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace lockstep::hub

#endif  // LOCKSTEP_MODELS_HUB_HTTP_H_
