#ifndef LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_
#define LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/engine.h"

namespace lockstep {

// The public gRPC server: lockstep.v1, health and reflection. Thread-safe.
class RouterServer {
 public:
  // Listens at once, so that a port in use is reported before any model loads.
  // Until Serve(), health is NOT_SERVING and calls that need a model fail with
  // UNAVAILABLE. Port 0 picks a free port.
  static absl::StatusOr<std::unique_ptr<RouterServer>> Listen(
      const std::string& address);
  // Shuts down with no grace.
  ~RouterServer();

  // Loads the engine's tokenizer and chat template, then serves it and turns
  // healthy. Call it once. The engine is let go by the end of Shutdown().
  absl::Status Serve(std::shared_ptr<Engine> engine);

  // Sets what health checks say, such as NOT_SERVING while no replica is up.
  // Calls still reach the engine. Before Serve(), health stays NOT_SERVING.
  void SetServing(bool serving);

  int port() const;
  // The address that was asked for, with the bound port in it.
  const std::string& address() const;

  // Turns unhealthy, refuses new calls, and ends the streams still open after
  // `grace` with UNAVAILABLE. It waits for no client. Idempotent.
  void Shutdown(std::chrono::milliseconds grace);

 private:
  struct Parts;

  explicit RouterServer(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_
