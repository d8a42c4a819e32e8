#include "protos/rpc/endpoint.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "grpc/support/log.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "protos/rpc/acceptor.h"
#include "protos/rpc/address.h"
#include "protos/rpc/cluster_token.h"
#include "protos/rpc/listening_sockets.h"
#include "protos/rpc/tls.h"

namespace lockstep::rpc {
namespace {

constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;

void OnGrpcLog(gpr_log_func_args* args) { LogDebug("gRPC: %s", args->message); }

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

// To gRPC, the largest int means never.
int MillisecondsArgument(std::chrono::milliseconds time) {
  return static_cast<int>(
      std::min<int64_t>(time.count(), std::numeric_limits<int>::max()));
}

// With an `authority`, each client must show a certificate that it signed.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerTls(
    const std::string& certificate_chain, const std::string& private_key,
    const std::string& authority) {
  RETURN_IF_ERROR(CheckTlsIdentity(certificate_chain, private_key));
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back(
      {.private_key = private_key, .cert_chain = certificate_chain});
  if (!authority.empty()) {
    RETURN_IF_ERROR(CheckCertificates(authority));
    tls.pem_root_certs = authority;
    tls.client_certificate_request =
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(tls);
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsOf(
    const ServerOptions& options) {
  const ClusterCredentials& cluster = options.cluster;
  if (!cluster.authority.empty()) {
    return ServerTls(cluster.certificate_chain, cluster.private_key,
                     cluster.authority);
  }
  if (options.certificate_chain.empty() && options.private_key.empty()) {
    return grpc::InsecureServerCredentials();
  }
  return ServerTls(options.certificate_chain, options.private_key,
                   /*authority=*/"");
}

std::shared_ptr<grpc::ChannelCredentials> CredentialsOf(
    const ChannelOptions& options) {
  const ClusterCredentials& cluster = options.cluster;
  if (!cluster.authority.empty()) {
    return grpc::SslCredentials({.pem_root_certs = cluster.authority,
                                 .pem_private_key = cluster.private_key,
                                 .pem_cert_chain = cluster.certificate_chain});
  }
  return options.tls ? grpc::SslCredentials(
                           {.pem_root_certs = options.root_certificates})
                     : grpc::InsecureChannelCredentials();
}

void Configure(const ServerOptions& options, grpc::ServerBuilder& builder) {
  if (options.max_blocking_calls) {
    // One more thread refuses the rest. The quota bounds no memory: gRPC would
    // keep to that by cancelling streams at random, healthy ones among them.
    builder.SetResourceQuota(
        grpc::ResourceQuota().SetMaxThreads(*options.max_blocking_calls + 1));
  }
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             options.max_streams);
  builder.SetMaxReceiveMessageSize(options.max_request_bytes);
  builder.SetMaxSendMessageSize(kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION,
                             static_cast<int>(options.inflate_requests));
  // By default a client that pings more often than every 5 minutes is dropped.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  const int keepalive_ms = MillisecondsArgument(options.keepalive);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // A paused stream sends no data, and its peer must still be pinged.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                             MillisecondsArgument(options.idle_timeout));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             MillisecondsArgument(options.handshake_timeout));
  for (grpc::Service* service : options.services) {
    builder.RegisterService(service);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  InitGrpcOnce();
  ASSIGN_OR_RETURN(auto credentials, CredentialsOf(options));
  ASSIGN_OR_RETURN(ListeningSockets listening,
                   ListeningSockets::Open(options.address, options.keepalive));
  grpc::ServerBuilder builder;
  Configure(options, builder);
  const std::shared_ptr<grpc::experimental::ExternalConnectionAcceptor> inlet =
      builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::
              FROM_FD,
          std::move(credentials));
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  // It opens no port, so only a wrong set of services can fail it.
  CHECK(server != nullptr);
  server->GetHealthCheckService()->SetServingStatus(false);

  const int port = listening.port;
  auto acceptor = std::make_unique<Acceptor>(
      std::move(listening), options.max_connections,
      [inlet](int listener, int connection) {
        grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters
            parameters{.listener_fd = listener, .fd = connection};
        inlet->HandleNewConnection(&parameters);
      });
  std::string address =
      IsUnixSocket(options.address)
          ? options.address
          : absl::StrFormat("%s:%d", HostOf(options.address), port);
  return std::unique_ptr<Server>(new Server(
      std::move(server), std::move(acceptor), std::move(address), port));
}

Server::Server(std::unique_ptr<grpc::Server> server,
               std::unique_ptr<Acceptor> acceptor, std::string address,
               int port)
    : server_(std::move(server)),
      acceptor_(std::move(acceptor)),
      address_(std::move(address)),
      port_(port) {}

Server::~Server() { Shutdown(); }

void Server::SetServing(bool serving,
                        const std::vector<std::string>& service_names) {
  grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
  for (const std::string& name : service_names) {
    health.SetServingStatus(name, serving);
  }
  health.SetServingStatus("", serving);
}

void Server::Shutdown(std::chrono::milliseconds grace) {
  // First, since gRPC leaks a connection that it is handed after shutdown.
  std::call_once(stopped_accepting_, [this] { acceptor_.reset(); });
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() + grace);
}

std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address,
                                           const ChannelOptions& options) {
  InitGrpcOnce();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetMaxSendMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // Despite its name, this is the time that an attempt to connect gets.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                   MillisecondsArgument(options.connect_timeout));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A new channel must not inherit the back-off of an older one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (IsLocalAddress(address) || IsWildcardAddress(address)) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  if (!options.cluster.server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.cluster.server_name);
  }
  std::vector<
      std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>>
      interceptors;
  if (!options.cluster.tokens.empty()) {
    interceptors.push_back(NewTokenSender(options.cluster.tokens.front()));
  }
  return grpc::experimental::CreateCustomChannelWithInterceptors(
      address, CredentialsOf(options), arguments, std::move(interceptors));
}

}  // namespace lockstep::rpc
