#include "protos/rpc/listening_sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"

namespace lockstep::rpc {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
// The kernel cuts this down to net.core.somaxconn.
constexpr int kBacklog = std::numeric_limits<int>::max();

absl::Status CannotListen(std::string_view address, std::string_view reason) {
  return Error(absl::StatusCode::kUnavailable, "cannot listen on %s: %s",
               address, reason);
}

const char* ExplainTcpError(int error) {
  switch (error) {
    case EADDRINUSE:
      return "the port is already in use; stop the program that holds it or "
             "choose another port";
    case EACCES:
      return "permission denied; choose a port above 1023";
    case EADDRNOTAVAIL:
      return "this machine has no such address; try 127.0.0.1";
    default:
      return std::strerror(error);
  }
}

void SetOption(const FileDescriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

bool BindAndListen(const FileDescriptor& socket, const void* name,
                   socklen_t length) {
  return socket.valid() &&
         bind(socket.get(), static_cast<const sockaddr*>(name), length) == 0 &&
         listen(socket.get(), kBacklog) == 0;
}

bool SomeoneListens(const sockaddr_un& name) {
  const FileDescriptor probe(socket(AF_UNIX, kSocketType, 0));
  // Those errors come from a full backlog, and from a socket of another type.
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&name),
                 sizeof(name)) == 0 ||
         errno == EAGAIN || errno == EPROTOTYPE;
}

absl::StatusOr<ListeningSockets> ListenOnUnix(const std::string& address) {
  const bool has_file = address.starts_with(kSocketFileScheme);
  const std::string path = address.substr(address.find(':') + 1);
  sockaddr_un name{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(name.sun_path)) {
    return Invalid(
        "cannot listen on %s: the path is over the limit of %d bytes", address,
        sizeof(name.sun_path) - 1);
  }
  // A file's path ends with a NUL, and an abstract name starts with one.
  path.copy(name.sun_path + (has_file ? 0 : 1), path.size());
  const size_t length = offsetof(sockaddr_un, sun_path) + path.size() + 1;
  std::error_code ignored;
  if (has_file && std::filesystem::is_socket(path, ignored) &&
      !SomeoneListens(name)) {
    unlink(path.c_str());
  }

  FileDescriptor listener(socket(AF_UNIX, kSocketType, 0));
  if (!BindAndListen(listener, &name, length)) {
    return CannotListen(address,
                        errno == EADDRINUSE
                            ? "the socket is already in use; stop the program "
                              "that holds it or choose another path"
                            : std::strerror(errno));
  }
  ListeningSockets opened{.socket_file = has_file ? path : ""};
  opened.sockets.push_back(std::move(listener));
  return opened;
}

// IPv4 and IPv6 keep the port in the same place.
union TcpName {
  sockaddr_in6 v6;
  sockaddr_in v4;
};

absl::StatusOr<std::vector<TcpName>> Resolve(const std::string& address) {
  if (IsWildcardAddress(address)) {
    return std::vector<TcpName>{{.v6 = {.sin6_family = AF_INET6}},
                                {.v4 = {.sin_family = AF_INET}}};
  }
  std::string host(HostOf(address));
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first)) {
    return CannotListen(
        address, absl::StrFormat("%s; check that the host is this machine",
                                 gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);
  std::vector<TcpName> names;
  for (const addrinfo* found = first; found != nullptr;
       found = found->ai_next) {
    // A hosts file may list one address twice.
    const auto is_same = [found](const TcpName& name) {
      return std::memcmp(&name.v6, found->ai_addr, found->ai_addrlen) == 0;
    };
    if (std::ranges::any_of(names, is_same)) continue;
    std::memcpy(&names.emplace_back(), found->ai_addr, found->ai_addrlen);
  }
  return names;
}

absl::StatusOr<ListeningSockets> ListenOnTcp(
    const std::string& address, int port,
    std::chrono::milliseconds dead_peer_timeout) {
  ASSIGN_OR_RETURN(std::vector<TcpName> names, Resolve(address));
  ListeningSockets opened{.port = port};
  int error = EADDRNOTAVAIL;
  for (TcpName& name : names) {
    FileDescriptor listener(socket(name.v4.sin_family, kSocketType, 0));
    if (!listener.valid()) {
      error = errno;
      continue;
    }
    SetOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    // One IPv6 socket then serves a wildcard over both protocols.
    SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    // Connections inherit these two.
    SetOption(listener, IPPROTO_TCP, TCP_NODELAY, 1);
    SetOption(listener, IPPROTO_TCP, TCP_USER_TIMEOUT,
              static_cast<int>(dead_peer_timeout.count()));
    name.v4.sin_port = htons(static_cast<uint16_t>(opened.port));
    socklen_t length = sizeof(name);
    if (!BindAndListen(listener, &name, length)) {
      error = errno;
      // A name may have an address of a protocol that is switched off here.
      if (error == EADDRNOTAVAIL) continue;
      return CannotListen(address, ExplainTcpError(error));
    }
    getsockname(listener.get(), reinterpret_cast<sockaddr*>(&name), &length);
    opened.port = ntohs(name.v4.sin_port);
    opened.sockets.push_back(std::move(listener));
    if (IsWildcardAddress(address)) break;
  }
  if (!opened.sockets.empty()) return opened;
  return CannotListen(address, ExplainTcpError(error));
}

}  // namespace

absl::StatusOr<ListeningSockets> ListeningSockets::Open(
    const std::string& address, std::chrono::milliseconds dead_peer_timeout) {
  if (IsUnixSocket(address)) return ListenOnUnix(address);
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
  return ListenOnTcp(address, port, dead_peer_timeout);
}

void ListeningSockets::Close() {
  if (!sockets.empty() && !socket_file.empty()) unlink(socket_file.c_str());
  sockets.clear();
}

}  // namespace lockstep::rpc
