#include "protos/rpc/endpoint.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "grpc/support/log.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"

namespace lockstep::rpc {
namespace {

constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;

// gRPC gives the reason for a failed bind only in its log.
thread_local std::string last_grpc_log;

void OnGrpcLog(gpr_log_func_args* args) {
  last_grpc_log = args->message;
  LogDebug("gRPC: %s", args->message);
}

void InitGrpcOnce() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (std::getenv("GRPC_VERBOSITY") == nullptr) {
      gpr_set_log_function(OnGrpcLog);
    }
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
}

bool IsUnixSocket(std::string_view address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

std::string_view HostOf(std::string_view address) {
  return address.substr(0, address.rfind(':'));
}

bool IsThisMachine(std::string_view address) {
  const std::string_view host = HostOf(address);
  return IsUnixSocket(address) || host.starts_with("127.") ||
         host == "localhost" || host == "[::1]" || host == "0.0.0.0" ||
         host == "[::]";
}

// gRPC itself takes a missing port as 443 and wraps one that is too large.
absl::Status CheckListenAddress(const std::string& address) {
  if (IsUnixSocket(address)) return absl::OkStatus();
  const std::string_view host = HostOf(address);
  int port = -1;
  if (host.empty() || host.size() == address.size() ||
      !absl::SimpleAtoi(address.substr(host.size() + 1), &port) || port < 0 ||
      port > 65535) {
    return Invalid(
        "cannot listen on \"%s\": expected HOST:PORT with a port from 0 to "
        "65535, such as 127.0.0.1:50051",
        address);
  }
  return absl::OkStatus();
}

// gRPC unlinks a socket's file before it binds, even if a process listens
// there.
absl::Status CheckSocketFileIsFree(std::string_view address) {
  constexpr std::string_view kScheme = "unix:";
  if (!address.starts_with(kScheme)) return absl::OkStatus();
  const std::string_view path = address.substr(kScheme.size());
  sockaddr_un name{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(name.sun_path)) {
    return Invalid(
        "cannot listen on %s: the path is over the limit of %d bytes", address,
        sizeof(name.sun_path) - 1);
  }
  path.copy(name.sun_path, path.size());
  const int probe =
      socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (probe < 0) return absl::ErrnoToStatus(errno, "cannot open a socket");
  // Those errors come from a full backlog, and from a socket of another type.
  const bool in_use =
      connect(probe, reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0 ||
      errno == EAGAIN || errno == EPROTOTYPE;
  close(probe);
  if (!in_use) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "cannot listen on %s: the socket is already in use; stop the "
               "program that holds it or choose another path",
               address);
}

absl::Status ListenError(const std::string& address) {
  const auto logged = [](int error) {
    return last_grpc_log.find(std::strerror(error)) != std::string::npos;
  };
  const char* reason = "check that the host is this machine and the port free";
  if (logged(EADDRINUSE)) {
    reason =
        "the port is already in use; stop the program that holds it or choose "
        "another port";
  } else if (logged(EACCES)) {
    reason = "permission denied; choose a port above 1023";
  } else if (logged(EADDRNOTAVAIL)) {
    reason = "this machine has no such address; try 127.0.0.1";
  }
  return Error(absl::StatusCode::kUnavailable, "cannot listen on %s: %s",
               address, reason);
}

void Configure(const ServerOptions& options, grpc::ServerBuilder& builder) {
  // With SO_REUSEPORT a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(options.max_request_bytes);
  builder.SetMaxSendMessageSize(kMaxMessageBytes);
  // By default a client that pings more often than every 5 minutes is dropped.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  const auto keepalive_ms = static_cast<int>(options.keepalive.count());
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // A paused stream sends no data, and its peer must still be pinged.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  for (grpc::Service* service : options.services) {
    builder.RegisterService(service);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  RETURN_IF_ERROR(CheckListenAddress(options.address));
  RETURN_IF_ERROR(CheckSocketFileIsFree(options.address));
  InitGrpcOnce();
  grpc::ServerBuilder builder;
  Configure(options, builder);
  int port = 0;
  builder.AddListeningPort(options.address, grpc::InsecureServerCredentials(),
                           &port);
  last_grpc_log.clear();
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return ListenError(options.address);
  // gRPC makes this service, as SERVING, in the call that opens the port.
  server->GetHealthCheckService()->SetServingStatus(false);

  const bool has_port = !IsUnixSocket(options.address);
  std::string address =
      has_port ? absl::StrFormat("%s:%d", HostOf(options.address), port)
               : options.address;
  return std::unique_ptr<Server>(
      new Server(std::move(server), std::move(address), has_port ? port : 0));
}

Server::Server(std::unique_ptr<grpc::Server> server, std::string address,
               int port)
    : server_(std::move(server)), address_(std::move(address)), port_(port) {}

Server::~Server() { Shutdown(); }

void Server::SetServing(bool serving,
                        const std::vector<std::string>& service_names) {
  grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
  for (const std::string& name : service_names) {
    health.SetServingStatus(name, serving);
  }
  health.SetServingStatus("", serving);
}

void Server::Shutdown() {
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now());
}

std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address) {
  InitGrpcOnce();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetMaxSendMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A new channel must not inherit the back-off of an older one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (IsThisMachine(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

}  // namespace lockstep::rpc
