#include "services/router/reactors.h"

namespace lockstep {
namespace {

class RefusalReactor final : public ByteWriter {
 public:
  explicit RefusalReactor(const absl::Status& error) {
    Finish(rpc::ToGrpcStatus(error));
  }

  void OnDone() override { delete this; }
};

// It waits either for the stream or for one write, never both, so it needs no
// lock.
class TokenReactor final : public ByteWriter {
 public:
  TokenReactor(Admitted<TokenStream> call, ChunkEncoder encode)
      : call_(std::move(call)), encode_(encode) {
    WriteWhenReady();
  }

  void OnWriteDone(bool ok) override {
    if (ok) {
      WriteWhenReady();
    } else {
      Finish(grpc::Status::CANCELLED);
    }
  }

  void OnCancel() override { call_.work.Cancel(); }
  void OnDone() override { delete this; }

 private:
  void WriteWhenReady() {
    call_.work.OnReady([this] { Write(); });
  }

  void Write() {
    const StreamChunk chunk = call_.work.Poll();
    const std::optional<Outcome>& outcome = chunk.outcome;
    message_ = encode_(chunk);
    if (outcome && outcome->status.ok()) {
      StartWriteAndFinish(&message_, {}, grpc::Status::OK);
    } else if (outcome && !chunk.has_content()) {
      Finish(rpc::ToGrpcStatus(outcome->status));
    } else {
      // An error behind this content comes again with the next chunk.
      StartWrite(&message_);
    }
  }

  Admitted<TokenStream> call_;
  const ChunkEncoder encode_;
  grpc::ByteBuffer message_;
};

}  // namespace

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

grpc::ServerUnaryReactor* EndCall(grpc::CallbackServerContext& context,
                                  const absl::Status& status) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  reactor->Finish(rpc::ToGrpcStatus(status));
  return reactor;
}

ByteWriter* EndStream(const absl::Status& error) {
  return new RefusalReactor(error);
}

ByteWriter* WriteTokens(absl::StatusOr<Admitted<TokenStream>> call,
                        ChunkEncoder encode) {
  if (!call.ok()) return EndStream(call.status());
  return new TokenReactor(*std::move(call), encode);
}

}  // namespace lockstep
