#ifndef LOCKSTEP_SERVICES_ROUTER_RESPONDERS_H_
#define LOCKSTEP_SERVICES_ROUTER_RESPONDERS_H_

#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "core/token_stream.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/byte_buffer.h"
#include "protos/codec/responses.h"
#include "protos/rpc/status.h"
#include "services/front/admission.h"
#include "services/router/call.h"
#include "services/text/pending.h"

// The ways of answering a call.
namespace lockstep {

// Work under way, and its share of the server's open requests.
template <typename Work>
struct Admitted {
  std::optional<Admission::Ticket> ticket;
  Work work;
};

grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

// For a call that started no work. It counts as refused.
std::unique_ptr<Responder> AnswerError(const absl::Status& error);
std::unique_ptr<Responder> AnswerWith(const google::protobuf::Message& message);

template <typename Response>
std::unique_ptr<Responder> AnswerNow(const absl::StatusOr<Response>& response) {
  return response.ok() ? AnswerWith(*response) : AnswerError(response.status());
}

// Answers with one message when its result is there.
template <typename T>
class ResultResponder final : public Responder {
 public:
  explicit ResultResponder(Admitted<Pending<T>> job) : job_(std::move(job)) {}

  void Start(Call& call) override {
    job_.work.OnReady([this, &call] {
      const absl::StatusOr<T> result = job_.work.Take();
      if (!result.ok()) {
        call.Finish(rpc::ToGrpcStatus(result.status()));
        return;
      }
      message_ = Encode(*result);
      call.StartWriteAndFinish(&message_, {}, grpc::Status::OK);
    });
  }

  void OnCancel() override { job_.work.Cancel(); }

 private:
  static grpc::ByteBuffer Encode(const T& result) {
    if constexpr (std::is_base_of_v<google::protobuf::Message, T>) {
      return Serialize(result);
    } else {
      return Serialize(codec::Encode(result));
    }
  }

  Admitted<Pending<T>> job_;
  grpc::ByteBuffer message_;
};

// `T` is a response, or what the codec makes one of.
template <typename T>
std::unique_ptr<Responder> AnswerLater(
    absl::StatusOr<Admitted<Pending<T>>> job) {
  if (!job.ok()) return AnswerError(job.status());
  return std::make_unique<ResultResponder<T>>(*std::move(job));
}

// Writes a large result a part at a time, as fast as the client reads.
template <typename T>
class PartsResponder final : public Responder {
 public:
  explicit PartsResponder(Admitted<Pending<T>> job)
      : job_(std::make_shared<Admitted<Pending<T>>>(std::move(job))) {}

  void Start(Call& call) override {
    const auto job = job_;  // The last write may end before OnReady() returns.
    job->work.OnReady([this, &call, &pending = job->work] {
      result_ = pending.Take();
      if (result_.ok()) {
        WriteNext(call);
      } else {
        call.Finish(rpc::ToGrpcStatus(result_.status()));
      }
    });
  }

  void OnWriteDone(Call& call, bool ok) override {
    if (!ok) {
      call.Finish(grpc::Status::CANCELLED);
      return;
    }
    if (next_ == codec::CountParts(*result_)) {
      // Before the end is sent, so that the client's next call finds room.
      const std::lock_guard lock(mutex_);
      job_.reset();
    }
    WriteNext(call);
  }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    if (job_ != nullptr) job_->work.Cancel();
  }

 private:
  void WriteNext(Call& call) {
    if (next_ == codec::CountParts(*result_)) {
      call.Finish(grpc::Status::OK);
      return;
    }
    part_ = Serialize(codec::EncodePart(*result_, next_++));
    call.StartWrite(&part_);
  }

  std::mutex mutex_;  // Orders OnCancel() and the release of `job_`.
  // It holds the result's share of --max-bulk-bytes.
  std::shared_ptr<Admitted<Pending<T>>> job_;
  absl::StatusOr<T> result_;
  int next_ = 0;
  grpc::ByteBuffer part_;
};

template <typename T>
std::unique_ptr<Responder> WriteParts(
    absl::StatusOr<Admitted<Pending<T>>> job) {
  if (!job.ok()) return AnswerError(job.status());
  return std::make_unique<PartsResponder<T>>(*std::move(job));
}

// Writes a generation's chunks. Tokens that arrive during a write leave
// together in the next one.
using ChunkEncoder = grpc::ByteBuffer (*)(const StreamChunk&);
std::unique_ptr<Responder> WriteTokens(
    absl::StatusOr<Admitted<TokenStream>> job, ChunkEncoder encode);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_RESPONDERS_H_
