#ifndef LOCKSTEP_SERVICES_OPENAI_OPENAI_SERVER_H_
#define LOCKSTEP_SERVICES_OPENAI_OPENAI_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "services/front/front_state.h"

namespace lockstep {

// The HTTP front: OpenAI's API, as docs/http.md describes it. Thread-safe.
class OpenAiServer {
 public:
  // Listens at once, so that a port in use is reported before
  // any model loads. `address` is HOST:PORT or [IPV6]:PORT, and port 0 picks a
  // free one. `state` must outlive the server.
  static absl::StatusOr<std::unique_ptr<OpenAiServer>> Listen(
      const std::string& address, FrontState& state);
  // Shuts down.
  ~OpenAiServer();

  // The address that was asked for, with the bound port in it.
  const std::string& address() const;

  // Refuses new connections, and ends the open calls with 503 or an error
  // event. It waits a moment at most for a client. Idempotent.
  void Shutdown();

 private:
  struct Parts;

  explicit OpenAiServer(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_OPENAI_OPENAI_SERVER_H_
