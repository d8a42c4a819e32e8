#include "services/openai/http/server.h"

#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/status_macros.h"
#include "services/openai/http/connection.h"
#include "services/openai/http/listener.h"

namespace lockstep::http {
namespace {

// So many connections past the limit are told so. Any more are just closed.
constexpr size_t kMaxSurplusConnections = 1024;

class AsioServer final : public Server {
 public:
  AsioServer(const ServerLimits& limits, std::unique_ptr<TlsContext> tls,
             Routes& routes)
      : body_memory_(limits.max_request_bytes),
        context_{.routes = routes,
                 .limits = limits,
                 .tls = std::move(tls),
                 .inbox = std::make_shared<Inbox>(loop_),
                 .body_memory = body_memory_} {}

  ~AsioServer() override { Shutdown(); }

  absl::Status Start(const std::string& address) {
    RETURN_IF_ERROR(listener_.Open(address, context_.limits.idle_timeout));
    thread_ = std::thread([this] {
      listener_.Accept([this](Socket socket) { Admit(std::move(socket)); });
      loop_.run();
    });
    return absl::OkStatus();
  }

  const std::string& address() const override { return listener_.address(); }

  void Shutdown() override {
    const std::lock_guard lock(shutdown_mutex_);
    if (!thread_.joinable()) return;
    context_.inbox->Post([this] { Stop(); });
    // The loop runs what it has been given before it ends.
    context_.inbox->Close();
    thread_.join();
  }

 private:
  void Admit(Socket socket) {
    const bool surplus =
        std::ssize(context_.admitted) >= context_.limits.max_connections;
    if (surplus && context_.surplus.size() >= kMaxSurplusConnections) return;
    std::make_shared<Connection>(std::move(socket), surplus, context_)->Start();
  }

  void Stop() {
    listener_.Close();
    std::vector open(context_.admitted.begin(), context_.admitted.end());
    open.insert(open.end(), context_.surplus.begin(), context_.surplus.end());
    for (Connection* connection : open) connection->Stop();
  }

  BodyMemory body_memory_;  // First, since tasks left in the loop hold bodies.
  boost::asio::io_context loop_{/*concurrency_hint=*/1};
  Listener listener_{loop_};
  ConnectionContext context_;
  std::mutex shutdown_mutex_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(
    const std::string& address, const ServerLimits& limits,
    const TlsIdentity& tls, Routes& routes) {
  ASSIGN_OR_RETURN(std::unique_ptr<TlsContext> context, MakeTlsContext(tls));
  auto server =
      std::make_unique<AsioServer>(limits, std::move(context), routes);
  RETURN_IF_ERROR(server->Start(address));
  return server;
}

}  // namespace lockstep::http
