#ifndef LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_
#define LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/engine.h"
#include "services/text/text_support.h"

namespace lockstep {

// The public gRPC server: lockstep.v1, health and reflection. Thread-safe.
class RouterServer {
 public:
  static constexpr int kMaxOpenStreams = 65'536;

  // Listens at once, so that a port in use is reported before any model loads.
  // Until Serve(), health is NOT_SERVING and calls that need a model fail with
  // UNAVAILABLE. Port 0 picks a free port.
  static absl::StatusOr<std::unique_ptr<RouterServer>> Listen(
      const std::string& address, int max_open_streams = kMaxOpenStreams);
  // Shuts down.
  ~RouterServer();

  // Loads the engine's tokenizer and chat template, then serves it, and returns
  // what it takes. Call it once. The engine is let go by the end of Shutdown().
  absl::StatusOr<TextSupport> Serve(std::shared_ptr<Engine> engine);

  // Sets what health checks say, such as NOT_SERVING while no replica is up.
  // Calls still reach the engine. Health stays NOT_SERVING until Serve(), which
  // applies the last value given, or else true.
  void SetServing(bool serving);

  int port() const;
  // The address that was asked for, with the bound port in it.
  const std::string& address() const;

  // Turns unhealthy, refuses new calls, and ends the open streams with
  // UNAVAILABLE. It waits for no client. Idempotent.
  void Shutdown();

 private:
  struct Parts;

  explicit RouterServer(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_ROUTER_SERVER_H_
