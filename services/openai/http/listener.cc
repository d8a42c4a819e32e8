#include "services/openai/http/listener.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "protos/rpc/listening_sockets.h"

namespace lockstep::http {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::chrono::milliseconds kAcceptPause(50);
// The kernel would queue megabytes for each client that does not read.
constexpr int kMaxUnsentBytes = 128 << 10;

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

// Accepted sockets inherit these. A kernel that lacks one does without.
void SetConnectionOptions(int listener,
                          std::chrono::milliseconds dead_peer_timeout) {
  const auto set = [listener](int level, int option, int value) {
    setsockopt(listener, level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMaxUnsentBytes);
  // Nothing is sent while an answer is gathered, so only probes can find that
  // its client has vanished. TCP_USER_TIMEOUT says when they give up.
  const int probe_seconds =
      std::clamp(static_cast<int>(dead_peer_timeout.count() / 4000), 1, 60);
  set(IPPROTO_TCP, TCP_KEEPIDLE, probe_seconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, probe_seconds);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

absl::Status Listener::Open(const std::string& address,
                            std::chrono::milliseconds dead_peer_timeout) {
  if (rpc::IsUnixSocket(address)) {
    return Invalid("cannot listen on %s: HTTP takes HOST:PORT, not a socket",
                   address);
  }
  ASSIGN_OR_RETURN(const rpc::ListeningSockets opened,
                   rpc::ListeningSockets::Open(address, dead_peer_timeout));
  for (const FileDescriptor& socket : opened.sockets) {
    SetConnectionOptions(socket.get(), dead_peer_timeout);
    if (!Adopt(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0),
               inlets_.emplace_back(loop_).socket)) {
      return ErrnoError(absl::StrCat("cannot listen on ", address));
    }
  }
  address_ = absl::StrFormat("%s:%d", rpc::HostOf(address), opened.port);
  return absl::OkStatus();
}

void Listener::Accept(std::function<void(Socket)> on_accept) {
  on_accept_ = std::move(on_accept);
  for (Inlet& inlet : inlets_) AcceptNext(inlet);
}

void Listener::Close() {
  for (Inlet& inlet : inlets_) {
    inlet.socket.close();
    inlet.pause.cancel();
  }
}

void Listener::AcceptNext(Inlet& inlet) {
  if (!inlet.socket.is_open()) return;
  const auto again = [this, &inlet](boost::system::error_code) {
    AcceptNext(inlet);
  };
  Socket client(loop_);
  if (Adopt(
          accept4(inlet.socket.native_handle(), nullptr, nullptr, kSocketFlags),
          client)) {
    failing_ = false;
    on_accept_(std::move(client));
  } else if (errno != EAGAIN && errno != ECONNABORTED) {
    // Out of descriptors, most likely. The socket stays readable meanwhile.
    if (!std::exchange(failing_, true)) {
      LogWarning("HTTP connections must wait: %s", std::strerror(errno));
    }
    inlet.pause.expires_after(kAcceptPause);
    inlet.pause.async_wait(again);
    return;
  }
  inlet.socket.async_wait(Socket::wait_read, again);
}

}  // namespace lockstep::http
