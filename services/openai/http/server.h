#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_SERVER_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "services/front/front_options.h"
#include "services/openai/http/exchange.h"

namespace lockstep::http {

// An HTTP/1.1 server with one event loop, and threads for the tasks
// that would hold it up. Thread-safe. Destroying it shuts it down.
class Server {
 public:
  // `address` is HOST:PORT or [IPV6]:PORT, and port 0 picks a free one.
  // `routes` must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Listen(
      const std::string& address, const ServerLimits& limits,
      const TlsIdentity& tls, Routes& routes);
  virtual ~Server() = default;

  // The address that was asked for, with the bound port in it.
  virtual const std::string& address() const = 0;

  // Fails the open requests with Unavailable, and closes. Idempotent.
  virtual void Shutdown() = 0;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_SERVER_H_
