#ifndef LOCKSTEP_SERVICES_BACKENDS_REMOTE_CALLS_H_
#define LOCKSTEP_SERVICES_BACKENDS_REMOTE_CALLS_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "core/logging.h"
#include "core/token_channel.h"
#include "core/token_stream.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/client_callback.h"
#include "protos/codec/responses.h"

namespace lockstep {

// Sends `api_key` with the call, unless it is empty.
void Authorize(const std::string& api_key, grpc::ClientContext& context);

// Likewise. `request_id` has passed CheckRequestId().
void NameRequest(const std::string& request_id, grpc::ClientContext& context);

TokenStream FailedStream(absl::Status error);

// Fails if `outcome` is the success of a model with another `fingerprint`.
absl::Status CheckSameModel(const std::string& fingerprint,
                            const std::optional<Outcome>& outcome);

// The calls that one handle makes to a router. Thread-safe. gRPC cannot be torn
// down from one of its own callbacks, so destruction closes it first.
class RemoteCalls {
 public:
  explicit RemoteCalls(std::string api_key) : api_key_(std::move(api_key)) {}
  ~RemoteCalls() { Close(); }

  // Runs a call that blocks until it has its status.
  absl::Status Block(
      const std::function<grpc::Status(grpc::ClientContext*)>& call);

  // Starts a generation through the callback API. It must end with
  // `fingerprint`.
  template <typename Response>
  TokenStream Stream(
      const std::string& fingerprint,
      const std::function<void(grpc::ClientContext*,
                               grpc::ClientReadReactor<Response>*)>& invoke);

  // Unavailable once it is closed.
  absl::Status CheckOpen() const;
  // Ends the open calls with Unavailable, waits for them, and refuses more.
  void Close();

 private:
  template <typename Response>
  class Reader;

  // `abort` may still run after Remove(), so it must own what it uses.
  absl::StatusOr<uint64_t> Add(std::function<void()> abort);
  void Remove(uint64_t call);

  // The error for a call that failed, or that ended before its last message.
  static absl::Status ExplainEarlyEnd(const grpc::Status& status);

  const std::string api_key_;
  mutable std::mutex mutex_;
  std::condition_variable removed_;
  std::map<uint64_t, std::function<void()>> aborts_;
  uint64_t last_call_ = 0;
  absl::Status closed_;  // OK until Close().
};

// Feeds one streaming call into a channel. While the reader is behind it reads
// nothing, and flow control makes the router pause the generation.
template <typename Response>
class RemoteCalls::Reader final : public grpc::ClientReadReactor<Response> {
 public:
  Reader(RemoteCalls& calls, std::string fingerprint)
      : calls_(calls), fingerprint_(std::move(fingerprint)) {}

  template <typename Invoke>
  TokenStream Start(const std::shared_ptr<Reader>& self, const Invoke& invoke) {
    const auto hook = [weak = std::weak_ptr(self)](void (Reader::*method)()) {
      return [weak, method] {
        if (const auto alive = weak.lock()) (*alive.*method)();
      };
    };
    CHECK(channel_->Attach(
        {.cancel = hook(&Reader::Cancel), .resume = hook(&Reader::ReadNext)}));
    const absl::StatusOr<uint64_t> id =
        calls_.Add([&calls = calls_, channel = channel_] {
          channel->Abort(calls.CheckOpen());
        });
    if (!id.ok()) return FailedStream(id.status());
    id_ = *id;
    self_ = self;
    Authorize(calls_.api_key_, context_);
    invoke(&context_, this);
    // Keeps the call open while no read is pending.
    this->AddHold();
    ReadNext();
    this->StartCall();
    return TokenStream(channel_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) {
      this->RemoveHold();
      return;
    }
    StreamChunk chunk = codec::DecodeChunk(response_);
    const absl::Status same = CheckSameModel(fingerprint_, chunk.outcome);
    if (same.ok()) {
      channel_->Push(std::move(chunk));
    } else {
      channel_->Fail(same);
    }
    if (!channel_->PauseIfBehind()) ReadNext();
  }

  void OnDone(const grpc::Status& status) override {
    // The channel drops this if it has had its outcome.
    channel_->Fail(ExplainEarlyEnd(status));
    RemoteCalls& calls = calls_;
    const uint64_t id = id_;
    self_.reset();
    calls.Remove(id);
  }

 private:
  void ReadNext() { this->StartRead(&response_); }
  void Cancel() { context_.TryCancel(); }

  RemoteCalls& calls_;
  const std::string fingerprint_;
  uint64_t id_ = 0;
  const std::shared_ptr<TokenChannel> channel_ =
      std::make_shared<TokenChannel>();
  grpc::ClientContext context_;
  Response response_;
  std::shared_ptr<Reader> self_;  // Keeps it alive until OnDone().
};

template <typename Response>
TokenStream RemoteCalls::Stream(
    const std::string& fingerprint,
    const std::function<void(grpc::ClientContext*,
                             grpc::ClientReadReactor<Response>*)>& invoke) {
  const auto reader = std::make_shared<Reader<Response>>(*this, fingerprint);
  return reader->Start(reader, invoke);
}

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_REMOTE_CALLS_H_
