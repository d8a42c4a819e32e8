#ifndef LOCKSTEP_PROTOS_RPC_LISTENING_SOCKETS_H_
#define LOCKSTEP_PROTOS_RPC_LISTENING_SOCKETS_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/file.h"

namespace lockstep::rpc {

// The non-blocking sockets that listen on one address. A name may have several.
struct ListeningSockets {
  // Port 0 picks a free port. A connection whose data goes unacknowledged for
  // `dead_peer_timeout` is dropped. The error names the address and the reason.
  static absl::StatusOr<ListeningSockets> Open(
      const std::string& address, std::chrono::milliseconds dead_peer_timeout);

  // Also removes a Unix socket's file.
  void Close();

  std::vector<FileDescriptor> sockets;
  int port = 0;  // 0 on a Unix socket.
  std::string socket_file;
};

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_LISTENING_SOCKETS_H_
