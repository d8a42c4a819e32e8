#ifndef LOCKSTEP_PROTOS_RPC_ACCEPTOR_H_
#define LOCKSTEP_PROTOS_RPC_ACCEPTOR_H_

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string_view>
#include <thread>
#include <unordered_map>

#include "core/file.h"
#include "protos/rpc/listening_sockets.h"

namespace lockstep::rpc {

// Accepts connections on a thread of its own, and closes those past a limit.
// gRPC 1.51 has no such limit for its own listeners. Destroying it closes the
// listening sockets, and none of the connections.
class Acceptor {
 public:
  // Takes ownership of a non-blocking connection.
  using Handler = std::function<void(int listener, int connection)>;

  Acceptor(ListeningSockets listening, int max_connections, Handler handler);
  ~Acceptor();

 private:
  void Run();
  void AcceptSome(int listener);
  bool IsFull() const;
  void ForgetClosed();
  // Says `reason` at most once a minute.
  void WarnOfRefusal(std::string_view reason);

  ListeningSockets listening_;
  const int max_connections_;
  const Handler handler_;
  const FileDescriptor stop_;
  // gRPC does not tell when it closes a connection. One is open for as long as
  // its descriptor has the same inode.
  std::unordered_map<int, ino_t> inodes_;
  std::chrono::steady_clock::time_point next_warning_;
  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_ACCEPTOR_H_
