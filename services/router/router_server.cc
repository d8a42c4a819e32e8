#include "services/router/router_server.h"

#include <mutex>
#include <utility>

#include "core/registry.h"
#include "core/status_macros.h"
#include "protos/rpc/endpoint.h"
#include "services/router/public_services.h"
#include "services/router/served_models.h"
#include "services/text/engine_text_model.h"

namespace lockstep {
namespace {

// Room for a million tokens of ordinary text.
constexpr int kMaxRequestBytes = 8 << 20;

void SetHealth(rpc::Server& server, bool serving) {
  server.SetServing(serving, {"lockstep.v1.Backend", "lockstep.v1.TextModel"});
}

}  // namespace

struct RouterServer::Parts {
  enum class Phase { kLoading, kServing, kShutDown };

  ServedModels models;
  std::shared_ptr<grpc::Service> text_model;
  std::shared_ptr<grpc::Service> backend =
      MakeBackendService(BackendRegistry::Global(), models);
  std::unique_ptr<rpc::Server> server;

  std::mutex mutex;
  Phase phase = Phase::kLoading;
  bool engine_healthy = true;
};

absl::StatusOr<std::unique_ptr<RouterServer>> RouterServer::Listen(
    const std::string& address, int max_open_streams) {
  auto parts = std::make_unique<Parts>();
  parts->text_model = MakeTextModelService(parts->models, max_open_streams);
  const rpc::ServerOptions options = {
      .address = address,
      .services = {parts->text_model.get(), parts->backend.get()},
      .max_request_bytes = kMaxRequestBytes};
  ASSIGN_OR_RETURN(parts->server, rpc::Server::Start(options));
  SetHealth(*parts->server, false);
  return std::unique_ptr<RouterServer>(new RouterServer(std::move(parts)));
}

RouterServer::RouterServer(std::unique_ptr<Parts> parts)
    : parts_(std::move(parts)) {}

RouterServer::~RouterServer() { Shutdown(); }

absl::StatusOr<TextSupport> RouterServer::Serve(
    std::shared_ptr<Engine> engine) {
  ASSIGN_OR_RETURN(std::unique_ptr<EngineTextModel> model,
                   MakeTextModel(std::move(engine)));
  const TextSupport support = model->Support();
  const std::lock_guard lock(parts_->mutex);
  if (parts_->phase != Parts::Phase::kLoading) {
    return absl::FailedPreconditionError(
        "the router has a model already, or has shut down");
  }
  parts_->phase = Parts::Phase::kServing;
  parts_->models.Set(std::move(model));
  SetHealth(*parts_->server, parts_->engine_healthy);
  return support;
}

void RouterServer::SetServing(bool serving) {
  const std::lock_guard lock(parts_->mutex);
  parts_->engine_healthy = serving;
  if (parts_->phase == Parts::Phase::kServing) {
    SetHealth(*parts_->server, serving);
  }
}

int RouterServer::port() const { return parts_->server->port(); }

const std::string& RouterServer::address() const {
  return parts_->server->address();
}

void RouterServer::Shutdown() {
  {
    const std::lock_guard lock(parts_->mutex);
    parts_->phase = Parts::Phase::kShutDown;
  }
  parts_->server->Shutdown();
  parts_->models.Set(nullptr);
}

}  // namespace lockstep
