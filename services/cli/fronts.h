#ifndef LOCKSTEP_SERVICES_CLI_FRONTS_H_
#define LOCKSTEP_SERVICES_CLI_FRONTS_H_

#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "services/cli/process/stopwatch.h"
#include "services/front/front_state.h"
#include "services/openai/openai_server.h"
#include "services/router/model_host.h"
#include "services/router/router_server.h"

// The public side of `serve` and `router`.
namespace lockstep {

// The limits, keys and certificate. Call it before any thread starts.
absl::StatusOr<std::unique_ptr<FrontState>> FrontStateFromFlags();

// The gRPC server at --grpc and the HTTP server at --http.
class Fronts {
 public:
  // `state` and `host` must outlive the result.
  static absl::StatusOr<Fronts> Listen(FrontState& state, ModelHost& host,
                                       Stopwatch& stopwatch);

  // Logs what is served, and commands to try on the default model.
  void Announce(const Stopwatch& stopwatch) const;

  // Turns unready, refuses new requests, and returns once the open ones have
  // been answered or `stop` is set. Only Shutdown() may follow.
  void Drain(const std::stop_token& stop) const;

  // Ends the open calls. Idempotent and thread-safe.
  void Shutdown() const;

 private:
  Fronts(FrontState& state, std::unique_ptr<RouterServer> grpc,
         std::unique_ptr<OpenAiServer> http);

  FrontState& state_;
  std::unique_ptr<RouterServer> grpc_;
  std::unique_ptr<OpenAiServer> http_;  // Null if it is off.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_FRONTS_H_
