#include "protos/rpc/address.h"

#include <arpa/inet.h>

#include <string>

namespace lockstep::rpc {

bool IsUnixSocket(std::string_view address) {
  return address.starts_with(kSocketFileScheme) ||
         address.starts_with(kAbstractSocketScheme);
}

std::string_view HostOf(std::string_view address) {
  return address.substr(0, address.rfind(':'));
}

bool IsWildcardAddress(std::string_view address) {
  const std::string_view host = HostOf(address);
  return host == "0.0.0.0" || host == "[::]";
}

bool IsLocalAddress(std::string_view address) {
  const std::string host(HostOf(address));
  if (IsUnixSocket(address) || host == "localhost" || host == "[::1]") {
    return true;
  }
  // A name such as 127.example.com may resolve to anything.
  in_addr number{};
  return host.starts_with("127.") &&
         inet_pton(AF_INET, host.c_str(), &number) == 1;
}

}  // namespace lockstep::rpc
