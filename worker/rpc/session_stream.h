#ifndef LOCKSTEP_WORKER_RPC_SESSION_STREAM_H_
#define LOCKSTEP_WORKER_RPC_SESSION_STREAM_H_

#include <atomic>
#include <memory>

#include "absl/status/status.h"
#include "grpcpp/client_context.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "worker/rpc/multiplexer.h"
#include "worker/rpc/wire.h"

namespace lockstep {

// A router's end of one Session or BulkSession call. One thread may read while
// another writes.
class SessionStream {
 public:
  enum class Kind { kTokens, kBulk };

  // Waits for the replica to listen and to load, and gives what it serves.
  // False if the call ended first. Call it once.
  bool Open(wire::Worker::Stub& stub, Kind kind, wire::EngineInfo& info);

  // Runs until the call ends. The error is a worker's malformed message.
  absl::Status ReadOutputs(Multiplexer& multiplexer);

  // Runs until `outbox` is closed. It fails a request that is too large to
  // send.
  void WriteCommands(Outbox& outbox, Multiplexer& multiplexer);

  // Ends the call. Any thread may call it, at any time.
  void Cancel();

  // Cancels the call if it is still open, and returns why it ended.
  absl::Status Finish();

 private:
  bool Read(wire::SessionResponse& message);

  grpc::ClientContext context_;
  std::atomic<bool> ended_ = false;
  std::unique_ptr<
      grpc::ClientReaderWriter<wire::SessionRequest, wire::SessionResponse>>
      stream_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_SESSION_STREAM_H_
