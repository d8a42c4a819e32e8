#include "services/cli/status_port.h"

#include <string>
#include <utility>

#include "absl/flags/flag.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/flags.h"
#include "services/openai/errors.h"
#include "services/openai/scrape.h"

namespace lockstep {
namespace {

// Its callers are a kubelet and a few scrapers, and none sends a body.
constexpr ServerLimits kStatusPortLimits = {.max_request_bytes = 1 << 10,
                                            .max_connections = 64};

}  // namespace

absl::StatusOr<std::unique_ptr<StatusPort>> StatusPort::OpenFromFlags(
    std::function<bool()> is_ready) {
  const std::string address = absl::GetFlag(FLAGS_http);
  // The flag's default is the routers'.
  if (!IsGiven("http") || address == "off") return nullptr;
  std::unique_ptr<StatusPort> port(new StatusPort(std::move(is_ready)));
  ASSIGN_OR_RETURN(port->server_,
                   http::Server::Listen(address, kStatusPortLimits, {}, *port));
  LogInfo("probes and metrics are at http://%s", port->server_->address());
  return port;
}

StatusPort::StatusPort(std::function<bool()> is_ready)
    : is_ready_(std::move(is_ready)) {}

std::variant<http::Reply, http::Action> StatusPort::Route(
    const http::Head& head) {
  const std::string& path = head.path;
  if (path == "/metrics") return openai::RouteScrape(head);
  if (path != "/healthz" && path != "/readyz") {
    return openai::ReplyForError(404, "unknown_url",
                                 "a worker has /healthz, /readyz and /metrics");
  }
  if (head.method != "GET") return openai::WrongMethod(head, "GET, HEAD");
  if (path == "/readyz" && !is_ready_()) {
    return ErrorReply(absl::UnavailableError(
        "this worker's group is loading, draining or stalled"));
  }
  return http::Reply{.body = R"({"status":"ok"})"};
}

http::Reply StatusPort::ErrorReply(const absl::Status& error) const {
  return openai::ReplyForError(error);
}

}  // namespace lockstep
