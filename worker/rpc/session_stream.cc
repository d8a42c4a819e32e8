#include "worker/rpc/session_stream.h"

#include <utility>
#include <vector>

#include "core/pause.h"
#include "core/status_macros.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"
#include "worker/rpc/bulk.h"
#include "worker/rpc/stall_timer.h"

namespace lockstep {
namespace {

// A command this large travels alone, and still fits into a message.
constexpr size_t kMaxCommandBytes = rpc::kMaxMessageBytes - kBatchBytes;

}  // namespace

bool SessionStream::Open(wire::Worker::Stub& stub, Kind kind,
                         wire::SessionResponse& ready) {
  stream_ = kind == Kind::kTokens ? stub.Session(&context_)
                                  : stub.BulkSession(&context_);
  return Read(ready);
}

absl::Status SessionStream::ReadOutputs(
    Multiplexer& multiplexer,
    absl::FunctionRef<void(const wire::Report&)> on_report) {
  EngineOutput next;  // The bulk data that has come ahead of its token.
  for (wire::SessionResponse message; Read(message);) {
    std::vector<EngineOutput> outputs;
    for (const wire::Output& output : message.outputs()) {
      RETURN_IF_ERROR(AppendBulk(output.bulk(), next));
      if (output.partial()) continue;
      FromWire(output, next);
      // This ends the link, so that no request is sent back to a dead engine.
      if (absl::IsUnavailable(next.status)) return next.status;
      outputs.push_back(std::exchange(next, {}));
    }
    multiplexer.Deliver(std::move(outputs));
    if (message.has_report()) on_report(message.report());
  }
  return absl::OkStatus();
}

bool SessionStream::AwaitSilence(std::chrono::milliseconds timeout,
                                 const std::stop_token& stop) const {
  StallTimer silence(timeout);
  uint64_t last_edge = read_edges_;
  while (PauseUnlessStopped(StallTimer::kInterval, stop)) {
    const uint64_t edge = read_edges_;
    const bool in_same_read =
        edge == std::exchange(last_edge, edge) && edge % 2 == 1;
    if (silence.Expired(!in_same_read)) return true;
  }
  return false;
}

// A failed write has ended the call, which the reader sees too.
void SessionStream::WriteCommands(
    Outbox& outbox, absl::FunctionRef<void(EngineOutput)> refuse) {
  while (const auto portion = outbox.Take(kBatchBytes)) {
    wire::SessionRequest message;
    message.set_continues(portion->continues);
    for (const RequestId id : portion->cancels) {
      wire::Command& command = *message.add_commands();
      command.set_request(id);
      command.mutable_cancel();
    }
    for (const auto& [id, request] : portion->submits) {
      wire::EngineRequest submit = ToWire(request);
      if (submit.ByteSizeLong() > kMaxCommandBytes) {
        refuse({.id = id,
                .status = Invalid("the request is over the limit of %d bytes",
                                  kMaxCommandBytes)});
        continue;
      }
      wire::Command& command = *message.add_commands();
      command.set_request(id);
      *command.mutable_submit() = std::move(submit);
    }
    stream_->Write(message);
  }
}

// Cancelling a call that has ended would replace its status.
void SessionStream::Cancel() {
  if (!ended_) context_.TryCancel();
}

absl::Status SessionStream::Finish() {
  if (stream_ == nullptr) return absl::OkStatus();
  Cancel();
  return rpc::FromGrpcStatus(stream_->Finish());
}

bool SessionStream::Read(wire::SessionResponse& message) {
  ++read_edges_;
  ended_ = !stream_->Read(&message);
  ++read_edges_;
  return !ended_;
}

}  // namespace lockstep
