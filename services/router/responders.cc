#include "services/router/responders.h"

#include "services/text/refusal_series.h"

namespace lockstep {
namespace {

class ErrorResponder final : public Responder {
 public:
  explicit ErrorResponder(absl::Status error) : error_(std::move(error)) {}

  void Start(Call& call) override { call.Finish(rpc::ToGrpcStatus(error_)); }

 private:
  const absl::Status error_;
};

class MessageResponder final : public Responder {
 public:
  explicit MessageResponder(const google::protobuf::Message& message)
      : message_(Serialize(message)) {}

  void Start(Call& call) override {
    call.StartWriteAndFinish(&message_, {}, grpc::Status::OK);
  }

 private:
  const grpc::ByteBuffer message_;
};

// It waits either for the stream or for one write, never both, so it needs no
// lock.
class TokenResponder final : public Responder {
 public:
  TokenResponder(Admitted<TokenStream> job, ChunkEncoder encode)
      : job_(std::move(job)), encode_(encode) {}

  void Start(Call& call) override { WriteWhenReady(call); }

  void OnWriteDone(Call& call, bool ok) override {
    if (ok) {
      WriteWhenReady(call);
    } else {
      call.Finish(grpc::Status::CANCELLED);
    }
  }

  void OnCancel() override { job_.work.Cancel(); }

 private:
  void WriteWhenReady(Call& call) {
    job_.work.OnReady([this, &call] { Write(call); });
  }

  void Write(Call& call) {
    const StreamChunk chunk = job_.work.Poll();
    const std::optional<Outcome>& outcome = chunk.outcome;
    message_ = encode_(chunk);
    if (outcome && outcome->status.ok()) {
      call.StartWriteAndFinish(&message_, {}, grpc::Status::OK);
    } else if (outcome && !chunk.has_content()) {
      call.Finish(rpc::ToGrpcStatus(outcome->status));
    } else {
      // An error behind this content comes again with the next chunk.
      call.StartWrite(&message_);
    }
  }

  Admitted<TokenStream> job_;
  const ChunkEncoder encode_;
  grpc::ByteBuffer message_;
};

}  // namespace

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

std::unique_ptr<Responder> AnswerError(const absl::Status& error) {
  CountRefusal(error);
  return std::make_unique<ErrorResponder>(error);
}

std::unique_ptr<Responder> AnswerWith(
    const google::protobuf::Message& message) {
  return std::make_unique<MessageResponder>(message);
}

std::unique_ptr<Responder> WriteTokens(
    absl::StatusOr<Admitted<TokenStream>> job, ChunkEncoder encode) {
  if (!job.ok()) return AnswerError(job.status());
  return std::make_unique<TokenResponder>(*std::move(job), encode);
}

}  // namespace lockstep
