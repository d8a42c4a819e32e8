// A server's keepalive, against a peer that speaks bare HTTP/2 (RFC 9113).

#include "protos/rpc/endpoint.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/logging.h"
#include "gtest/gtest.h"

namespace lockstep::rpc {
namespace {

constexpr uint8_t kSettings = 4;
constexpr uint8_t kPing = 6;
constexpr uint8_t kAck = 1;

class Peer {
 public:
  explicit Peer(int port) : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval hang_guard{.tv_sec = 30};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &hang_guard, sizeof(hang_guard));
    sockaddr_in name{.sin_family = AF_INET,
                     .sin_port = htons(static_cast<uint16_t>(port)),
                     .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(connect(fd_, reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0);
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

  bool HungUp() const {
    char byte = 0;
    return recv(fd_, &byte, 1, MSG_DONTWAIT) == 0;
  }

 private:
  static constexpr size_t kHeaderBytes = 9;

  const int fd_;
};

TEST(ServerTest, KeepsAClientThatPingsOften) {
  const auto server = Server::Start({.address = "127.0.0.1:0"}).value();
  const Peer peer(server->port());
  for (int i = 0; i < 20; ++i) {
    peer.Send(kPing, 8);
    ASSERT_TRUE(peer.Await(kPing, kAck)) << "ping " << i;
  }
}

TEST(ServerTest, DropsAPeerThatAnswersNoPing) {
  const auto server =
      Server::Start({.address = "127.0.0.1:0",
                     .keepalive = std::chrono::milliseconds(300)})
          .value();
  const Peer peer(server->port());
  EXPECT_TRUE(peer.Await(kPing, 0));
  EXPECT_FALSE(peer.Await(kPing, kAck));
  EXPECT_TRUE(peer.HungUp());
}

}  // namespace
}  // namespace lockstep::rpc
