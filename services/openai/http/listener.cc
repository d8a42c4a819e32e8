#include "services/openai/http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep::http {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::chrono::milliseconds kAcceptPause(50);
// The kernel would queue megabytes for each client that does not read.
constexpr int kMaxUnsentBytes = 128 << 10;

absl::Status BindError(const std::string& address, int error) {
  if (error == EADDRINUSE) {
    return Error(absl::StatusCode::kAlreadyExists,
                 "cannot listen on %s: the port is already in use; stop the "
                 "program that holds it or choose another port",
                 address);
  }
  return Error(absl::StatusCode::kUnavailable, "cannot listen on %s: %s",
               address, std::strerror(error));
}

// Of a name such as localhost, the address that more clients try.
const addrinfo& PreferIpv4(const addrinfo& first) {
  for (const addrinfo* next = &first; next != nullptr; next = next->ai_next) {
    if (next->ai_family == AF_INET) return *next;
  }
  return first;
}

// False, with errno set, if `descriptor` is an error or cannot be watched.
bool Adopt(int descriptor, Socket& socket) {
  if (descriptor < 0) return false;
  boost::system::error_code error;
  // The protocol matters only to calls that give an address.
  if (!socket.assign(boost::asio::ip::tcp::v6(), descriptor, error))
    return true;
  close(descriptor);
  errno = error.value();
  return false;
}

// False, with errno set, if it cannot.
bool ListenAt(const addrinfo& where, Socket& listener) {
  const int descriptor = socket(where.ai_family, SOCK_STREAM | kSocketFlags, 0);
  if (!Adopt(descriptor, listener)) return false;
  const auto set = [&](int level, int option, int value) {
    return setsockopt(descriptor, level, option, &value, sizeof(value)) == 0;
  };
  // Accepted sockets inherit these. A kernel may lack the first.
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMaxUnsentBytes);
  return set(IPPROTO_TCP, TCP_NODELAY, 1) && set(SOL_SOCKET, SO_REUSEADDR, 1) &&
         bind(descriptor, where.ai_addr, where.ai_addrlen) == 0 &&
         listen(descriptor, SOMAXCONN) == 0;
}

int BoundPort(int descriptor) {
  // An IPv4 address has its port in the same place.
  sockaddr_in6 bound{};
  socklen_t size = sizeof(bound);
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&bound), &size);
  return ntohs(bound.sin6_port);
}

}  // namespace

absl::Status Listener::Open(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  int port = -1;
  if (host.empty() || host == address ||
      !absl::SimpleAtoi(address.substr(host.size() + 1), &port) || port < 0 ||
      port > 65535) {
    return Invalid(
        "cannot listen on \"%s\": expected HOST:PORT with a port from 0 to "
        "65535, such as 127.0.0.1:8000",
        address);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string name = bracketed ? host.substr(1, host.size() - 2) : host;
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(name.c_str(), absl::StrCat(port).c_str(), &hints, &found);
  if (error != 0) {
    return Error(absl::StatusCode::kUnavailable, "cannot listen on %s: %s",
                 address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found,
                                                             freeaddrinfo);
  if (!ListenAt(PreferIpv4(*found), socket_)) return BindError(address, errno);
  port_ = BoundPort(socket_.native_handle());
  address_ = absl::StrCat(host, ":", port_);
  return absl::OkStatus();
}

void Listener::Accept(std::function<void(Socket)> on_accept) {
  on_accept_ = std::move(on_accept);
  AcceptNext();
}

void Listener::Close() {
  socket_.close();
  pause_.cancel();
}

void Listener::AcceptNext() {
  if (!socket_.is_open()) return;
  const auto again = [this](boost::system::error_code) { AcceptNext(); };
  Socket client(socket_.get_executor());
  if (Adopt(accept4(socket_.native_handle(), nullptr, nullptr, kSocketFlags),
            client)) {
    failing_ = false;
    on_accept_(std::move(client));
  } else if (errno != EAGAIN && errno != ECONNABORTED) {
    // Out of descriptors, most likely. The socket stays readable meanwhile.
    if (!std::exchange(failing_, true)) {
      LogWarning("HTTP connections must wait: %s", std::strerror(errno));
    }
    pause_.expires_after(kAcceptPause);
    pause_.async_wait(again);
    return;
  }
  socket_.async_wait(Socket::wait_read, again);
}

}  // namespace lockstep::http
