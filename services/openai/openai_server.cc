#include "services/openai/openai_server.h"

#include <utility>

#include "core/status_macros.h"
#include "services/openai/http/server.h"
#include "services/openai/routes.h"

namespace lockstep {

struct OpenAiServer::Parts {
  explicit Parts(FrontState& state) : routes(state) {}

  openai::Routes routes;
  std::unique_ptr<http::Server> server;
};

absl::StatusOr<std::unique_ptr<OpenAiServer>> OpenAiServer::Listen(
    const std::string& address, FrontState& state) {
  auto parts = std::make_unique<Parts>(state);
  ASSIGN_OR_RETURN(
      parts->server,
      http::Server::Listen(address, state.limits, state.tls, parts->routes));
  return std::unique_ptr<OpenAiServer>(new OpenAiServer(std::move(parts)));
}

OpenAiServer::OpenAiServer(std::unique_ptr<Parts> parts)
    : parts_(std::move(parts)) {}

OpenAiServer::~OpenAiServer() = default;

const std::string& OpenAiServer::address() const {
  return parts_->server->address();
}

void OpenAiServer::Shutdown() { parts_->server->Shutdown(); }

}  // namespace lockstep
