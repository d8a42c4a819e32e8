#ifndef LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_
#define LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "services/front/front_state.h"
#include "services/router/model_host.h"

namespace lockstep {

// The public gRPC server: lockstep.v1, health and reflection. Thread-safe.
class RouterServer {
 public:
  // Listens at once, so that a port in use is reported before any model loads.
  // Port 0 picks a free port. Health follows `state.models`. `state` and `host`
  // must outlive the server.
  static absl::StatusOr<std::unique_ptr<RouterServer>> Listen(
      const std::string& address, FrontState& state, ModelHost& host);
  // Shuts down, and waits for the calls that `host` is running.
  ~RouterServer();

  int port() const;
  // The address that was asked for, with the bound port in it.
  const std::string& address() const;

  // Turns unhealthy, refuses new calls, and ends the open streams with
  // UNAVAILABLE. It tells the host's calls to stop, and waits neither for them
  // nor, past `grace`, for any client. Idempotent.
  void Shutdown(std::chrono::milliseconds grace = {});

 private:
  struct Parts;

  explicit RouterServer(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_
