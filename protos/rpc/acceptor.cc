#include "protos/rpc/acceptor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "core/logging.h"

namespace lockstep::rpc {
namespace {

// A full server counts its connections again once for this many newcomers.
constexpr int kAcceptsAtOnce = 256;
constexpr std::chrono::milliseconds kShortagePause(50);

// 0 if `descriptor` is not an open socket.
ino_t SocketInode(int descriptor) {
  struct stat status{};
  const bool open = fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
  return open ? status.st_ino : 0;
}

bool IsShortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS ||
         error == ENOMEM;
}

}  // namespace

Acceptor::Acceptor(ListeningSockets listening, int max_connections,
                   Handler handler)
    : listening_(std::move(listening)),
      max_connections_(max_connections),
      handler_(std::move(handler)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Run(); }) {
  CHECK(stop_.valid());
}

Acceptor::~Acceptor() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
  listening_.Close();
}

void Acceptor::Run() {
  std::vector<pollfd> watched;
  watched.reserve(listening_.sockets.size() + 1);
  for (const FileDescriptor& socket : listening_.sockets) {
    watched.push_back({.fd = socket.get(), .events = POLLIN});
  }
  watched.push_back({.fd = stop_.get(), .events = POLLIN});
  while (true) {
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched.back().revents != 0) return;
    for (const pollfd& socket : watched) {
      if (socket.revents != 0) AcceptSome(socket.fd);
    }
  }
}

void Acceptor::AcceptSome(int listener) {
  bool counted_again = false;
  for (int i = 0; i < kAcceptsAtOnce; ++i) {
    const int connection =
        accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0) {
      if (!IsShortage(errno)) return;
      WarnOfRefusal(std::strerror(errno));
      // The newcomer stays in the backlog, so poll() would return at once.
      std::this_thread::sleep_for(kShortagePause);
      return;
    }
    if (IsFull() && !std::exchange(counted_again, true)) ForgetClosed();
    if (IsFull()) {
      close(connection);
      WarnOfRefusal(
          absl::StrFormat("%d are open (--max-connections)", max_connections_));
      continue;
    }
    inodes_[connection] = SocketInode(connection);
    handler_(listener, connection);
  }
}

bool Acceptor::IsFull() const {
  return std::cmp_greater_equal(inodes_.size(), max_connections_);
}

void Acceptor::ForgetClosed() {
  std::erase_if(inodes_, [](const auto& entry) {
    return SocketInode(entry.first) != entry.second;
  });
}

void Acceptor::WarnOfRefusal(std::string_view reason) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_warning_) return;
  next_warning_ = now + std::chrono::minutes(1);
  LogWarning("cannot take a gRPC connection: %s", reason);
}

}  // namespace lockstep::rpc
