#ifndef LOCKSTEP_SERVICES_CLI_STATUS_PORT_H_
#define LOCKSTEP_SERVICES_CLI_STATUS_PORT_H_

#include <functional>
#include <memory>
#include <variant>

#include "absl/status/statusor.h"
#include "services/openai/http/server.h"

namespace lockstep {

// A worker's --http: /healthz, /readyz and /metrics. Destroying it closes it.
class StatusPort final : private http::Routes {
 public:
  // Null if --http is off. `is_ready` is called on the port's own thread.
  static absl::StatusOr<std::unique_ptr<StatusPort>> OpenFromFlags(
      std::function<bool()> is_ready);

 private:
  explicit StatusPort(std::function<bool()> is_ready);

  std::variant<http::Reply, http::Action> Route(
      const http::Head& head) override;
  http::Reply ErrorReply(const absl::Status& error) const override;

  const std::function<bool()> is_ready_;
  std::unique_ptr<http::Server> server_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_STATUS_PORT_H_
