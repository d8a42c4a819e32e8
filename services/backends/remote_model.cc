#include "services/backends/remote_model.h"

#include <utf8proc.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "core/logging.h"
#include "core/status_macros.h"
#include "core/token_channel.h"
#include "grpcpp/channel.h"
#include "lockstep/v1/text_model.grpc.pb.h"
#include "protos/codec/text_model.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kConnectTimeout(10);

// A protobuf string must be UTF-8, or the server cannot parse the request.
bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                         std::ssize(text), &code_point);
    if (length < 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

TokenStream FailedStream(absl::Status error) {
  const auto channel = std::make_shared<TokenChannel>();
  channel->Fail(std::move(error));
  return TokenStream(channel);
}

// Why a call ended before its last message.
absl::Status ExplainEarlyEnd(const grpc::Status& call_status) {
  const absl::Status status = rpc::FromGrpcStatus(call_status);
  if (status.ok()) {
    return absl::InternalError(
        "the server ended the stream without a finish reason");
  }
  // gRPC's own words, such as "Socket closed", do not say what was lost.
  return absl::IsUnavailable(status)
             ? WithContext(status, "the server is unavailable")
             : status;
}

// The open calls of one model, by their channels. gRPC cannot be torn down from
// one of its own callbacks, so destruction ends the calls and waits for them.
class OpenCalls {
 public:
  ~OpenCalls() {
    std::unique_lock lock(mutex_);
    const auto channels = channels_;
    lock.unlock();
    for (const std::shared_ptr<TokenChannel>& channel : channels) {
      channel->Abort(absl::UnavailableError("the model was closed"));
    }
    lock.lock();
    removed_.wait(lock, [this] { return channels_.empty(); });
  }

  void Add(const std::shared_ptr<TokenChannel>& channel) {
    const std::lock_guard lock(mutex_);
    channels_.insert(channel);
  }

  void Remove(const std::shared_ptr<TokenChannel>& channel) {
    const std::lock_guard lock(mutex_);
    channels_.erase(channel);
    removed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable removed_;
  std::set<std::shared_ptr<TokenChannel>> channels_;
};

// Feeds one streaming call into a channel. While the reader is behind it reads
// nothing, and flow control makes the router pause the generation.
template <typename Response>
class RemoteCall final : public grpc::ClientReadReactor<Response> {
 public:
  using Invoke = std::function<void(grpc::ClientContext*, RemoteCall*)>;

  static TokenStream Start(OpenCalls& open_calls, const Invoke& invoke) {
    const auto call = std::make_shared<RemoteCall>(open_calls);
    call->self_ = call;
    const std::weak_ptr<RemoteCall> weak = call;
    const auto hook = [weak](void (RemoteCall::*method)()) {
      return [weak, method] {
        if (const auto alive = weak.lock()) (*alive.*method)();
      };
    };
    CHECK(call->channel_->Attach({.cancel = hook(&RemoteCall::Cancel),
                                  .resume = hook(&RemoteCall::ReadNext)}));
    open_calls.Add(call->channel_);
    invoke(&call->context_, call.get());
    // Keeps the call open while no read is pending.
    call->AddHold();
    call->ReadNext();
    call->StartCall();
    return TokenStream(call->channel_);
  }

  explicit RemoteCall(OpenCalls& open_calls) : open_calls_(open_calls) {}

  void OnReadDone(bool ok) override {
    if (!ok) {
      this->RemoveHold();
      return;
    }
    channel_->Push(codec::DecodeChunk(response_));
    if (!channel_->PauseIfBehind()) ReadNext();
  }

  void OnDone(const grpc::Status& status) override {
    // The channel drops this if it has had its outcome.
    channel_->Fail(ExplainEarlyEnd(status));
    OpenCalls& open_calls = open_calls_;
    const std::shared_ptr<TokenChannel> channel = channel_;
    self_.reset();
    open_calls.Remove(channel);
  }

 private:
  void ReadNext() { this->StartRead(&response_); }
  void Cancel() { context_.TryCancel(); }

  OpenCalls& open_calls_;
  const std::shared_ptr<TokenChannel> channel_ =
      std::make_shared<TokenChannel>();
  grpc::ClientContext context_;
  Response response_;
  std::shared_ptr<RemoteCall> self_;  // Keeps it alive until OnDone().
};

class RemoteModel final : public TextModel {
 public:
  RemoteModel(std::unique_ptr<v1::TextModel::Stub> stub, ModelInfo info)
      : stub_(std::move(stub)), info_(std::move(info)) {}

  TokenStream Generate(Prompt prompt, GenerateOptions options) override {
    auto request = NewRequest<v1::GenerateRequest>(options);
    codec::EncodePrompt(prompt, request);
    if (!IsUtf8(request.prompt())) {
      return FailedStream(Invalid("the prompt is not valid UTF-8"));
    }
    return RemoteCall<v1::GenerateResponse>::Start(
        open_calls_, [&](auto* context, auto* call) {
          stub_->async()->Generate(context, &request, call);
        });
  }

  TokenStream Chat(std::vector<Message> messages,
                   GenerateOptions options) override {
    auto request = NewRequest<v1::ChatRequest>(options);
    for (const Message& message : messages) {
      if (!IsUtf8(message.role) || !IsUtf8(message.content)) {
        return FailedStream(Invalid("messages[%d] is not valid UTF-8",
                                    request.messages_size()));
      }
      *request.add_messages() = codec::Encode(message);
    }
    return RemoteCall<v1::ChatResponse>::Start(
        open_calls_, [&](auto* context, auto* call) {
          stub_->async()->Chat(context, &request, call);
        });
  }

  const ModelInfo& Info() const override { return info_; }

 private:
  template <typename Request>
  Request NewRequest(const GenerateOptions& options) const {
    Request request;
    request.set_model(info_.name);
    *request.mutable_options() = codec::Encode(options);
    return request;
  }

  const std::unique_ptr<v1::TextModel::Stub> stub_;
  const ModelInfo info_;
  OpenCalls open_calls_;  // Last, since the calls use the stub.
};

}  // namespace

absl::StatusOr<std::unique_ptr<TextModel>> ConnectToModel(
    const std::string& address, const std::string& name) {
  const std::shared_ptr<grpc::Channel> channel = rpc::MakeChannel(address);
  auto stub = v1::TextModel::NewStub(channel);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kConnectTimeout);
  v1::InfoRequest request;
  request.set_model(name);
  v1::InfoResponse response;
  const absl::Status status =
      rpc::FromGrpcStatus(stub->Info(&context, request, &response));
  if (status.ok()) {
    return std::make_unique<RemoteModel>(std::move(stub),
                                         codec::Decode(response));
  }
  if (channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY) {
    return Error(absl::StatusCode::kUnavailable,
                 "no server answers at %s; start one with `lockstep serve`",
                 address);
  }
  return WithContext(status, address);
}

}  // namespace lockstep
