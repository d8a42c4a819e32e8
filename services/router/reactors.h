#ifndef LOCKSTEP_SERVICES_ROUTER_REACTORS_H_
#define LOCKSTEP_SERVICES_ROUTER_REACTORS_H_

#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "core/token_stream.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "protos/codec/responses.h"
#include "protos/rpc/status.h"
#include "services/front/admission.h"
#include "services/text/pending.h"

// The ways of answering a call, none of which spends a thread on it. A reactor
// deletes itself. gRPC calls its OnCancel() for a cancel, a passed deadline, a
// lost connection and a shutdown.
namespace lockstep {

using ByteWriter = grpc::ServerWriteReactor<grpc::ByteBuffer>;

// Work under way, and its share of the server's open requests.
template <typename Work>
struct Admitted {
  std::optional<Admission::Ticket> ticket;
  Work work;
};

grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

// Ends a unary call with `status`.
grpc::ServerUnaryReactor* EndCall(grpc::CallbackServerContext& context,
                                  const absl::Status& status);
// Ends a streaming call with `error`.
ByteWriter* EndStream(const absl::Status& error);

template <typename Response>
grpc::ServerUnaryReactor* AnswerNow(grpc::CallbackServerContext& context,
                                    const absl::StatusOr<Response>& response,
                                    grpc::ByteBuffer& bytes) {
  if (response.ok()) bytes = Serialize(*response);
  return EndCall(context, response.status());
}

// Answers a unary call when its result is there.
template <typename T>
class ResultReactor final : public grpc::ServerUnaryReactor {
 public:
  ResultReactor(Admitted<Pending<T>> call, grpc::ByteBuffer& bytes)
      : call_(std::move(call)) {
    call_.work.OnReady([this, &bytes] {
      const absl::StatusOr<T> result = call_.work.Take();
      if (result.ok()) bytes = Encode(*result);
      Finish(rpc::ToGrpcStatus(result.status()));
    });
  }

  void OnCancel() override { call_.work.Cancel(); }
  void OnDone() override { delete this; }

 private:
  static grpc::ByteBuffer Encode(const T& result) {
    if constexpr (std::is_base_of_v<google::protobuf::Message, T>) {
      return Serialize(result);
    } else {
      return Serialize(codec::Encode(result));
    }
  }

  Admitted<Pending<T>> call_;
};

// `T` is a response, or what the codec makes one of.
template <typename T>
grpc::ServerUnaryReactor* AnswerLater(grpc::CallbackServerContext& context,
                                      absl::StatusOr<Admitted<Pending<T>>> call,
                                      grpc::ByteBuffer& bytes) {
  if (!call.ok()) return EndCall(context, call.status());
  return new ResultReactor<T>(*std::move(call), bytes);
}

// Writes a large result a part at a time, as fast as the client reads.
template <typename T>
class PartsReactor final : public ByteWriter {
 public:
  explicit PartsReactor(Admitted<Pending<T>> call) : call_(std::move(call)) {
    call_->work.OnReady([this, &pending = call_->work] {
      result_ = pending.Take();
      if (result_.ok()) {
        WriteNext();
      } else {
        Finish(rpc::ToGrpcStatus(result_.status()));
      }
    });
  }

  void OnWriteDone(bool ok) override {
    if (!ok) {
      Finish(grpc::Status::CANCELLED);
      return;
    }
    if (next_ == codec::CountParts(*result_)) {
      // Before the end is sent, so that the client's next call finds room.
      const std::lock_guard lock(mutex_);
      call_.reset();
    }
    WriteNext();
  }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    if (call_) call_->work.Cancel();
  }

  void OnDone() override { delete this; }

 private:
  void WriteNext() {
    if (next_ == codec::CountParts(*result_)) {
      Finish(grpc::Status::OK);
      return;
    }
    part_ = Serialize(codec::EncodePart(*result_, next_++));
    StartWrite(&part_);
  }

  std::mutex mutex_;  // Orders OnCancel() and the release of `call_`.
  // It holds the result's share of --max-bulk-bytes.
  std::optional<Admitted<Pending<T>>> call_;
  absl::StatusOr<T> result_;
  int next_ = 0;
  grpc::ByteBuffer part_;
};

template <typename T>
ByteWriter* WriteParts(absl::StatusOr<Admitted<Pending<T>>> call) {
  if (!call.ok()) return EndStream(call.status());
  return new PartsReactor<T>(*std::move(call));
}

// Writes a generation's chunks. Tokens that arrive during a write leave
// together in the next one.
using ChunkEncoder = grpc::ByteBuffer (*)(const StreamChunk&);
ByteWriter* WriteTokens(absl::StatusOr<Admitted<TokenStream>> call,
                        ChunkEncoder encode);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_REACTORS_H_
