#include "services/router/router_server.h"

#include <utility>

#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "protos/rpc/endpoint.h"
#include "services/router/backend_service.h"
#include "services/router/text_model_service.h"

namespace lockstep {

struct RouterServer::Parts {
  FrontState& state;
  std::unique_ptr<grpc::Service> text_model;
  std::unique_ptr<grpc::Service> backend;
  std::unique_ptr<rpc::Server> server;
};

absl::StatusOr<std::unique_ptr<RouterServer>> RouterServer::Listen(
    const std::string& address, FrontState& state, ModelHost& host) {
  // A client queues the calls that its connection has no room for. These let
  // it reach --max-open-requests and be told so, and still ask for Metrics.
  constexpr int kSpareStreams = 16'384;
  constexpr int kMaxReflectionStreams = 64;
  const bool is_local = rpc::IsLocalAddress(address);
  auto parts = std::make_unique<Parts>(
      Parts{.state = state,
            .text_model = MakeTextModelService(state, host, is_local),
            .backend = MakeBackendService(state, host, is_local)});
  const rpc::ServerOptions options = {
      .address = address,
      .services = {parts->text_model.get(), parts->backend.get()},
      .max_request_bytes = state.limits.max_request_bytes,
      .inflate_requests = false,
      .max_connections = state.limits.max_connections,
      .max_streams = state.limits.max_open_requests + kSpareStreams,
      .max_blocking_calls = kMaxReflectionStreams,
      .idle_timeout = state.limits.idle_timeout,
      .handshake_timeout = state.limits.header_timeout,
      .certificate_chain = state.tls.certificate_chain,
      .private_key = state.tls.private_key};
  ASSIGN_OR_RETURN(parts->server, rpc::Server::Start(options));
  state.models.WatchReadiness([&server = *parts->server](bool ready) {
    server.SetServing(ready, {"lockstep.v1.Backend", "lockstep.v1.TextModel"});
  });
  return std::unique_ptr<RouterServer>(new RouterServer(std::move(parts)));
}

RouterServer::RouterServer(std::unique_ptr<Parts> parts)
    : parts_(std::move(parts)) {}

RouterServer::~RouterServer() { Shutdown(); }

int RouterServer::port() const { return parts_->server->port(); }

const std::string& RouterServer::address() const {
  return parts_->server->address();
}

void RouterServer::Shutdown(std::chrono::milliseconds grace) {
  parts_->state.models.WatchReadiness(nullptr);
  parts_->server->Shutdown(grace);
}

}  // namespace lockstep
