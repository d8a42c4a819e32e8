#ifndef LOCKSTEP_PROTOS_RPC_ENDPOINT_H_
#define LOCKSTEP_PROTOS_RPC_ENDPOINT_H_

#include <chrono>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protos/rpc/cluster_credentials.h"

namespace grpc {
class Channel;
class Server;
class Service;
}  // namespace grpc

// The two ends of a gRPC connection, set up alike throughout Lockstep. gRPC's
// own log goes to ours at debug level, unless GRPC_VERBOSITY is set.
namespace lockstep::rpc {

class Acceptor;

// Leaves room for the largest tokenizer.json, which workers send to routers.
inline constexpr int kMaxMessageBytes = 256 << 20;

struct ServerOptions {
  std::string address;                   // Port 0 picks a free port.
  std::vector<grpc::Service*> services;  // They must outlive the server.
  int max_request_bytes = kMaxMessageBytes;
  // A peer that is silent for this long is pinged, and dropped with its calls
  // after as long again. It is long, since a busy client may answer late.
  std::chrono::milliseconds keepalive = std::chrono::minutes(1);
  // gRPC inflates all of a request before it checks its size, and 8 MiB can
  // hold 8 GiB. If false, the services get the compressed bytes.
  bool inflate_requests = true;

  int max_connections = std::numeric_limits<int>::max();  // More are closed.
  // The open calls of one connection. A client holds more back.
  int max_streams = std::numeric_limits<int>::max();
  // The open calls that hold a thread: reflection's, and those of a service
  // that does not use the callback API. More are refused. Health holds none.
  std::optional<int> max_blocking_calls;
  // Closes a connection that has had no call for between this long and twice
  // as long.
  std::chrono::milliseconds idle_timeout = std::chrono::milliseconds::max();
  // Closes one that has not finished TLS and sent HTTP/2's settings by then.
  std::chrono::milliseconds handshake_timeout = std::chrono::minutes(2);

  // In PEM. With these, the server speaks only TLS.
  std::string certificate_chain;
  std::string private_key;

  // With an authority it speaks only mutual TLS, in place of the above. The
  // services check the token themselves, with CheckClusterToken().
  ClusterCredentials cluster;
};

struct ChannelOptions {
  bool tls = false;
  std::string root_certificates;  // In PEM. Empty trusts the system's.
  // For a call to a worker. The channel sends the token with each call.
  ClusterCredentials cluster;
  // For one attempt, with its handshakes.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(20);
};

// A listening server with reflection and the standard health service, which
// is NOT_SERVING once Start() returns. Thread-safe. Destroying it shuts it down
// at once.
class Server {
 public:
  // The error names the address and the reason, such as a port in use.
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const ServerOptions& options);
  ~Server();

  // The bound port, or 0 on a Unix socket.
  int port() const { return port_; }
  // The address that was asked for, with the bound port in it.
  const std::string& address() const { return address_; }

  // Sets the health of the server as a whole, whose service name is "", and of
  // each of `service_names`.
  void SetServing(bool serving,
                  const std::vector<std::string>& service_names = {});

  // Refuses new calls, cancels the open ones, and waits for their handlers to
  // finish. Before that, clients have `grace` to read what they were sent and
  // to hang up. Idempotent.
  void Shutdown(std::chrono::milliseconds grace = {});

 private:
  Server(std::unique_ptr<grpc::Server> server,
         std::unique_ptr<Acceptor> acceptor, std::string address, int port);

  const std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
  std::once_flag stopped_accepting_;
  const std::string address_;
  const int port_;
};

// Connects on first use, and retries a lost peer within a second. During a call
// it pings, so a dead peer fails the call in about 30 s. No HTTP proxy is used
// for this machine's own addresses.
std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address,
                                           const ChannelOptions& options = {});

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_ENDPOINT_H_
