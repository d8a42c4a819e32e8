#ifndef LOCKSTEP_WORKER_RPC_SESSION_STREAM_H_
#define LOCKSTEP_WORKER_RPC_SESSION_STREAM_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "absl/functional/function_ref.h"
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

  // Waits for the replica to load, and gives its first message. False if the
  // call ended first. Call it once.
  bool Open(wire::Worker::Stub& stub, Kind kind, wire::SessionResponse& ready);

  // Runs until the call ends. An error is a worker's malformed message, or the
  // failure of its engine.
  absl::Status ReadOutputs(
      Multiplexer& multiplexer,
      absl::FunctionRef<void(const wire::Report&)> on_report);

  // True once ReadOutputs() has waited `timeout` for one message, and false at
  // `stop`. The time that it spends in callbacks is not the worker's silence.
  bool AwaitSilence(std::chrono::milliseconds timeout,
                    const std::stop_token& stop) const;

  // Runs until `outbox` is closed, and gives `refuse` the failure of a request
  // that is too large to send. Cancel() does not end a write that waits for
  // room in the socket: only the worker or the connection's end does.
  void WriteCommands(Outbox& outbox,
                     absl::FunctionRef<void(EngineOutput)> refuse);

  // Ends the call. Any thread may call it, at any time.
  void Cancel();

  // Cancels the call if it is still open, and returns why it ended.
  absl::Status Finish();

 private:
  bool Read(wire::SessionResponse& message);

  grpc::ClientContext context_;
  std::atomic<bool> ended_ = false;
  // Rises before and after each read, so it is odd during one.
  std::atomic<uint64_t> read_edges_ = 0;
  std::unique_ptr<
      grpc::ClientReaderWriter<wire::SessionRequest, wire::SessionResponse>>
      stream_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_SESSION_STREAM_H_
