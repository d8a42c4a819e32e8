#include "ops/collectives/network/route.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "core/file.h"
#include "core/status_macros.h"

namespace lockstep::ops {
namespace {

// Empty unless it is an IP address.
std::string NumericHost(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text = {};
  if (address == nullptr ||
      getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(),
                  nullptr, 0, NI_NUMERICHOST) != 0) {
    return "";
  }
  return text.data();
}

absl::StatusOr<std::string> SourceAddress(const std::string& peer) {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                          .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  // Any port will do: to connect a datagram socket only looks up a route.
  if (getaddrinfo(peer.c_str(), "9", &hints, &found) != 0) {
    return Invalid("\"%.100s\" is not an IP address", peer);
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> target(found,
                                                                  freeaddrinfo);
  const FileDescriptor probe(
      socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage storage = {};
  auto* const source = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  if (!probe.valid() ||
      connect(probe.get(), target->ai_addr, target->ai_addrlen) != 0 ||
      getsockname(probe.get(), source, &size) != 0) {
    return ErrnoError("cannot find a route to " + peer);
  }
  return NumericHost(source);
}

}  // namespace

absl::StatusOr<Route> RouteTo(const std::string& peer) {
  ASSIGN_OR_RETURN(const std::string source, SourceAddress(peer));
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return ErrnoError("cannot list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> all(first,
                                                             freeifaddrs);
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (NumericHost(one->ifa_addr) != source) continue;
    return Route{.address = source,
                 .interface = one->ifa_name,
                 .ipv6 = one->ifa_addr->sa_family == AF_INET6};
  }
  return Error(absl::StatusCode::kFailedPrecondition,
               "the route to %s starts at %s, which no interface has", peer,
               source);
}

absl::Status PointNcclAt(const Route& route) {
  // Without the equals sign, "eth1" would stand for "eth10" too.
  const std::string exact_name = "=" + route.interface;
  if (setenv("NCCL_SOCKET_IFNAME", exact_name.c_str(), /*replace=*/0) != 0 ||
      setenv("NCCL_SOCKET_FAMILY", route.ipv6 ? "AF_INET6" : "AF_INET",
             /*replace=*/0) != 0) {
    return ErrnoError("cannot set NCCL's variables");
  }
  return absl::OkStatus();
}

}  // namespace lockstep::ops
