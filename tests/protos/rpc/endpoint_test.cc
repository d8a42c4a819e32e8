// A server's connections, against a peer that speaks bare HTTP/2 (RFC 9113).

#include "protos/rpc/endpoint.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/logging.h"
#include "protos/rpc/address.h"
#include "tests/protos/rpc/certificates.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep::rpc {
namespace {

using Code = absl::StatusCode;
using std::chrono::milliseconds;
using testing::FailsWith;

constexpr uint8_t kSettings = 4;
constexpr uint8_t kPing = 6;
constexpr uint8_t kAck = 1;

class Peer {
 public:
  explicit Peer(int port, bool greets = true)
      : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval hang_guard{.tv_sec = 30};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &hang_guard, sizeof(hang_guard));
    sockaddr_in name{.sin_family = AF_INET,
                     .sin_port = htons(static_cast<uint16_t>(port)),
                     .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(connect(fd_, reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0);
    if (!greets) return;
    constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    send(fd_, kPreface.data(), kPreface.size(), MSG_NOSIGNAL);
    Send(kSettings, 0);
  }
  ~Peer() { close(fd_); }

  // Sends a frame of `length` zeros on stream 0.
  void Send(uint8_t type, uint8_t length) const {
    std::vector<uint8_t> frame = {0, 0, length, type};
    frame.resize(kHeaderBytes + length);
    send(fd_, frame.data(), frame.size(), MSG_NOSIGNAL);
  }

  // Reads up to such a frame. False if the server hangs up first.
  bool Await(uint8_t type, uint8_t flags) const {
    std::array<uint8_t, kHeaderBytes> header{};
    while (recv(fd_, header.data(), header.size(), MSG_WAITALL) > 0) {
      std::string payload((header[1] << 8) | header[2], '\0');
      if (!payload.empty()) {
        recv(fd_, payload.data(), payload.size(), MSG_WAITALL);
      }
      if (header[3] == type && header[4] == flags) return true;
    }
    return false;
  }

  bool IsServed() const {
    Send(kPing, 8);
    return Await(kPing, kAck);
  }

  // Reads until the server hangs up. False if it never does.
  bool AwaitHangUp() const {
    char byte = 0;
    ssize_t received = 1;
    while (received > 0) received = recv(fd_, &byte, 1, 0);
    return received == 0 || errno == ECONNRESET;
  }

 private:
  static constexpr size_t kHeaderBytes = 9;

  const int fd_;
};

TEST(ServerTest, KeepsAClientThatPingsOften) {
  const auto server = Server::Start({.address = "127.0.0.1:0"}).value();
  const Peer peer(server->port());
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(peer.IsServed()) << "ping " << i;
}

TEST(ServerTest, DropsAPeerThatAnswersNoPing) {
  const auto server =
      Server::Start({.address = "127.0.0.1:0", .keepalive = milliseconds(300)})
          .value();
  const Peer peer(server->port());
  EXPECT_TRUE(peer.Await(kPing, 0));
  EXPECT_TRUE(peer.AwaitHangUp());
}

TEST(ServerTest, ClosesConnectionsPastItsLimitUntilOneEnds) {
  const auto server =
      Server::Start({.address = "127.0.0.1:0", .max_connections = 2}).value();
  const Peer first(server->port());
  for (int round = 0; round < 3; ++round) {
    // The server may not yet have seen the previous round's peer leave.
    std::unique_ptr<Peer> second;
    for (int tries = 0; second == nullptr || !second->IsServed(); ++tries) {
      ASSERT_LT(tries, 10'000);
      second = std::make_unique<Peer>(server->port());
    }
    EXPECT_FALSE(Peer(server->port()).IsServed());
    EXPECT_TRUE(first.IsServed());
  }
}

TEST(ServerTest, AcceptsAgainAfterRunningOutOfDescriptors) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan needs a descriptor for a pipe to check a virtual call";
#endif
  const auto server = Server::Start({.address = "127.0.0.1:0"}).value();
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  // Leaves one for the peer's end, and none for the server's.
  const rlim_t lowest_free = FileDescriptor(dup(STDERR_FILENO)).get();
  const rlimit tight{.rlim_cur = lowest_free + 1, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &tight);
  const Peer peer(server->port());
  usleep(100'000);
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_TRUE(peer.IsServed());
}

TEST(ServerTest, DropsAPeerThatDoesNotFinishTheHandshake) {
  const auto [certificate, key] = testing::MakeLoopbackIdentity();
  for (const bool tls : {false, true}) {
    const auto server =
        Server::Start({.address = "127.0.0.1:0",
                       .handshake_timeout = milliseconds(100),
                       .certificate_chain = tls ? certificate : "",
                       .private_key = tls ? key : ""})
            .value();
    EXPECT_TRUE(Peer(server->port(), /*greets=*/false).AwaitHangUp()) << tls;
  }
}

TEST(ServerTest, DropsAPeerThatMakesNoCall) {
  const auto server = Server::Start({.address = "127.0.0.1:0",
                                     .idle_timeout = milliseconds(100)})
                          .value();
  EXPECT_TRUE(Peer(server->port()).AwaitHangUp());
}

TEST(ServerTest, SaysWhyItCannotListen) {
  const auto server = Server::Start({.address = "localhost:0"}).value();
  EXPECT_TRUE(Peer(server->port()).IsServed());
  EXPECT_THAT(Server::Start({.address = server->address()}),
              FailsWith(Code::kUnavailable, "already in use"));
  for (const char* address : {"127.0.0.1", "127.0.0.1:65536", "50051", ""}) {
    EXPECT_THAT(Server::Start({.address = address}),
                FailsWith(Code::kInvalidArgument, "HOST:PORT"));
  }
}

TEST(ServerTest, RemovesItsSocketFileAndNoOtherFile) {
  const testing::TempFolder folder;
  const std::string file = folder.Write("file", "text");
  EXPECT_THAT(Server::Start({.address = "unix:" + file}),
              FailsWith(Code::kUnavailable, "already in use"));
  EXPECT_TRUE(std::filesystem::is_regular_file(file));

  const std::string socket = folder.path() / "socket";
  const auto server = Server::Start({.address = "unix:" + socket}).value();
  EXPECT_TRUE(std::filesystem::is_socket(socket));
  server->Shutdown();
  EXPECT_FALSE(std::filesystem::exists(socket));
}

TEST(ServerTest, SaysWhatIsWrongWithItsCertificate) {
  const auto [certificate, key] = testing::MakeLoopbackIdentity();
  const auto start = [](const std::string& chain, const std::string& secret) {
    return Server::Start({.address = "127.0.0.1:0",
                          .certificate_chain = chain,
                          .private_key = secret});
  };
  const auto refused = [](const char* why) {
    return FailsWith(Code::kInvalidArgument, why);
  };
  EXPECT_OK(start(certificate + key, key + certificate));
  EXPECT_THAT(start(key, key), refused("certificate is not in PEM"));
  EXPECT_THAT(start("", key), refused("certificate is not in PEM"));
  EXPECT_THAT(start(certificate + certificate.substr(0, 200), key),
              refused("certificate 2 is damaged"));
  EXPECT_THAT(start(certificate, certificate), refused("not a private key"));
  EXPECT_THAT(start(certificate, testing::MakeLoopbackIdentity().key),
              refused("does not match"));
}

TEST(AddressTest, OnlyLoopbackAndUnixSocketsAreLocal) {
  for (const char* address : {"127.0.0.1:1", "127.8.9.1:1", "localhost:1",
                              "[::1]:1", "unix:/a", "unix-abstract:a"}) {
    EXPECT_TRUE(IsLocalAddress(address)) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "",
                              "127.example.com:1", "localhost.example.com:1"}) {
    EXPECT_FALSE(IsLocalAddress(address)) << address;
  }
}

}  // namespace
}  // namespace lockstep::rpc
