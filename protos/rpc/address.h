#ifndef LOCKSTEP_PROTOS_RPC_ADDRESS_H_
#define LOCKSTEP_PROTOS_RPC_ADDRESS_H_

#include <string_view>

// An address is HOST:PORT, [IPV6]:PORT, unix:PATH or unix-abstract:NAME.
namespace lockstep::rpc {

inline constexpr std::string_view kSocketFileScheme = "unix:";
inline constexpr std::string_view kAbstractSocketScheme = "unix-abstract:";

bool IsUnixSocket(std::string_view address);

// All before the last colon.
std::string_view HostOf(std::string_view address);

// Whether it stands for every interface, as 0.0.0.0 and [::] do.
bool IsWildcardAddress(std::string_view address);

// Whether only this machine can reach it: loopback, or a Unix socket.
bool IsLocalAddress(std::string_view address);

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_ADDRESS_H_
