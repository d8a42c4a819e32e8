#include "services/cli/process/metrics_hub.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"

// A worker makes a pair of sockets, and sends the hub one of them. On that, the
// hub asks with a byte, and the worker answers with a head and a snapshot.
namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kAnswerPatience{250};
constexpr std::chrono::seconds kFrozenAfter{2};

struct AnswerHead {
  uint32_t snapshot_bytes;
  uint32_t ready;
};

using SocketPair = std::pair<FileDescriptor, FileDescriptor>;

absl::StatusOr<SocketPair> NewSocketPair(int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot make a socket for the workers' metrics");
  }
  return SocketPair(FileDescriptor(ends[0]), FileDescriptor(ends[1]));
}

// A message of one byte, with room for one descriptor.
class DescriptorMessage {
 public:
  DescriptorMessage() = default;
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;

  bool Send(int socket, int descriptor) {
    cmsghdr* const control = CMSG_FIRSTHDR(&message_);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof(descriptor));
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof(descriptor));
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message_, MSG_NOSIGNAL)) == 1;
  }

  // Invalid if none waits.
  FileDescriptor Receive(int socket) {
    if (recvmsg(socket, &message_, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1) {
      return FileDescriptor();
    }
    const cmsghdr* const control = CMSG_FIRSTHDR(&message_);
    int descriptor = -1;
    if (control != nullptr) {
      std::memcpy(&descriptor, CMSG_DATA(control), sizeof(descriptor));
    }
    return FileDescriptor(descriptor);
  }

 private:
  char byte_ = 0;
  iovec data_ = {.iov_base = &byte_, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_ = {.msg_iov = &data_,
                     .msg_iovlen = 1,
                     .msg_control = control_.data(),
                     .msg_controllen = control_.size()};
};

bool SendWhole(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(
        send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

void AnswerHub(int socket, const std::function<bool()>& is_ready) {
  char question = 0;
  while (TEMP_FAILURE_RETRY(read(socket, &question, 1)) == 1) {
    std::string answer = telemetry::SnapshotMetrics();
    const AnswerHead head = {
        .snapshot_bytes = static_cast<uint32_t>(answer.size()),
        .ready = is_ready() ? 1U : 0U};
    answer.insert(0, reinterpret_cast<const char*>(&head), sizeof(head));
    if (!SendWhole(socket, answer)) return;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsHub>> MetricsHub::Open() {
  ASSIGN_OR_RETURN(SocketPair ends, NewSocketPair(SOCK_SEQPACKET));
  if (fcntl(ends.second.get(), F_SETFD, 0) != 0) {
    return ErrnoError("cannot pass a socket on to the workers");
  }
  return std::unique_ptr<MetricsHub>(
      new MetricsHub(std::move(ends.first), std::move(ends.second)));
}

MetricsHub::MetricsHub(FileDescriptor own_end, FileDescriptor workers_end)
    : own_end_(std::move(own_end)),
      workers_end_(std::move(workers_end)),
      merged_([this] { return Snapshots(); }) {}

std::string MetricsHub::worker_flag() const {
  return absl::StrCat("--metrics-fd=", workers_end_.get());
}

int MetricsHub::CountReady() {
  const std::lock_guard lock(mutex_);
  Refresh();
  const Clock::time_point now = Clock::now();
  return static_cast<int>(
      std::ranges::count_if(links_, [now](const Link& link) {
        return link.ready && now - link.asked.value_or(now) < kFrozenAfter;
      }));
}

std::vector<std::string> MetricsHub::Snapshots() {
  const std::lock_guard lock(mutex_);
  Refresh();
  std::vector<std::string> snapshots;
  for (const Link& link : links_) {
    if (!link.snapshot.empty()) snapshots.push_back(link.snapshot);
  }
  return snapshots;
}

void MetricsHub::Refresh() {
  while (true) {
    FileDescriptor socket = DescriptorMessage().Receive(own_end_.get());
    if (!socket.valid()) break;
    links_.push_back({.socket = std::move(socket)});
  }
  for (Link& link : links_) {
    link.Receive();  // A late answer, or the end.
    link.Ask();
  }
  AwaitAnswers();
  std::erase_if(links_, [](const Link& link) { return !link.socket.valid(); });
}

void MetricsHub::AwaitAnswers() {
  while (true) {
    const Clock::time_point now = Clock::now();
    Clock::time_point deadline = now;
    std::vector<pollfd> awaited;
    for (const Link& link : links_) {
      if (!link.asked.has_value() || !link.socket.valid()) continue;
      deadline = std::max(deadline, *link.asked + kAnswerPatience);
      awaited.push_back({.fd = link.socket.get(), .events = POLLIN});
    }
    if (deadline == now) return;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    poll(awaited.data(), awaited.size(), static_cast<int>(left.count()));
    for (Link& link : links_) link.Receive();
  }
}

void MetricsHub::Link::Ask() {
  if (!socket.valid() || asked.has_value()) return;
  asked = Clock::now();
  // If it fails, the worker has gone, which Receive() finds.
  SendWhole(socket.get(), "?");
}

void MetricsHub::Link::Receive() {
  std::array<char, 1 << 14> block{};
  while (socket.valid()) {
    const ssize_t count =
        recv(socket.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) break;
    if (count > 0) {
      arriving.append(block.data(), count);
    } else {
      socket = FileDescriptor();
    }
  }
  AnswerHead head = {};
  if (arriving.size() < sizeof(head)) return;
  std::memcpy(&head, arriving.data(), sizeof(head));
  if (arriving.size() < sizeof(head) + head.snapshot_bytes) return;
  ready = head.ready != 0;
  snapshot = std::exchange(arriving, "").substr(sizeof(head));
  asked.reset();
}

absl::Status ReportToMetricsHub(int hub_fd, std::function<bool()> is_ready) {
  if (fcntl(hub_fd, F_SETFD, FD_CLOEXEC) != 0) {
    return ErrnoError("--metrics-fd");
  }
  ASSIGN_OR_RETURN(SocketPair pair, NewSocketPair(SOCK_STREAM));
  // The hub takes sockets in only when it is asked, so sending one may block.
  std::thread([hub_fd, ends = std::move(pair),
               is_ready = std::move(is_ready)]() mutable {
    if (!DescriptorMessage().Send(hub_fd, ends.second.get())) {
      LogWarning("%s", ErrnoError("--metrics-fd").message());
      return;
    }
    ends.second = FileDescriptor();
    AnswerHub(ends.first.get(), is_ready);
  }).detach();
  return absl::OkStatus();
}

}  // namespace lockstep
