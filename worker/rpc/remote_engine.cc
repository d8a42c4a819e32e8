#include "worker/rpc/remote_engine.h"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "grpcpp/channel.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"
#include "worker/rpc/multiplexer.h"
#include "worker/rpc/session_stream.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

// Between a stream's end and the next. gRPC paces the attempts to connect.
constexpr std::chrono::milliseconds kReopenPause{250};
constexpr std::chrono::seconds kDescribeTimeout{60};

// Each stream has a thread that reads it and runs the sessions' callbacks, so a
// token passes no queue here, and one that writes. The two streams come and go
// together.
class RemoteEngineImpl final : public RemoteEngine {
 public:
  explicit RemoteEngineImpl(const std::string& address)
      : address_(address),
        stub_(wire::Worker::NewStub(rpc::MakeChannel(address))),
        reader_([this](const std::stop_token& stop) { KeepConnected(stop); }) {}

  absl::Status AwaitWorker(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, deadline,
                             [this] { return first_contact_.has_value(); })) {
      return Error(absl::StatusCode::kDeadlineExceeded,
                   "no worker at %s became ready in time", address_);
    }
    return first_contact_.value_or(absl::OkStatus());
  }

  const EngineInfo& info() const override { return info_; }

  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kDescribeTimeout);
    wire::DescribeRequest request;
    request.set_with_text_assets(true);
    wire::DescribeResponse response;
    RETURN_IF_ERROR(WithContext(
        rpc::FromGrpcStatus(stub_->Describe(&context, request, &response)),
        "the worker at " + address_));
    RETURN_IF_ERROR(CheckFingerprint(response.info()));
    return FromWire(std::move(*response.mutable_text_assets()));
  }

  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override {
    return multiplexer_.OpenSession(std::move(on_outputs));
  }

  const std::string& address() const override { return address_; }
  bool live() const override { return multiplexer_.attached(); }
  int open_requests() const override { return multiplexer_.open_requests(); }

  void WatchLiveness(std::function<void(bool)> watcher) override {
    const std::lock_guard lock(mutex_);
    watcher_ = std::move(watcher);
    watcher_(live());
  }

  void Disconnect() override { reader_.request_stop(); }

 private:
  struct Streams {
    void Cancel() {
      tokens.Cancel();
      bulk.Cancel();
    }

    // Each stream's end cancels the other, which is not the news.
    absl::Status Finish() {
      const absl::Status first = tokens.Finish();
      const absl::Status second = bulk.Finish();
      return absl::IsCancelled(first) && !second.ok() ? second : first;
    }

    SessionStream tokens;
    SessionStream bulk;
  };

  void KeepConnected(const std::stop_token& stop) {
    absl::Status logged;
    while (true) {
      const absl::Status end = RunStreams(stop, logged);
      if (stop.stop_requested()) return;

      std::unique_lock lock(mutex_);
      if (!first_contact_ && absl::IsUnimplemented(end)) {
        first_contact_ = Invalid(
            "the server at %s is not a worker; give the address that rank 0 "
            "listens on",
            address_);
        changed_.notify_all();
        return;
      }
      // A worker that stays away, or stays refused, is worth one line.
      if (first_contact_ && end.code() != logged.code()) {
        LogWarning("%s", end.message());
        logged = end;
      }
      changed_.wait_for(lock, stop, kReopenPause, [] { return false; });
    }
  }

  // Runs a pair of streams from start to end, and returns why it ended. Clears
  // `logged` if it came up.
  absl::Status RunStreams(const std::stop_token& stop, absl::Status& logged) {
    Streams streams;
    const std::stop_callback cancel(stop, [&] { streams.Cancel(); });
    wire::EngineInfo offered;
    wire::EngineInfo offered_again;
    absl::Status refusal;
    if (streams.tokens.Open(*stub_, SessionStream::Kind::kTokens, offered) &&
        streams.bulk.Open(*stub_, SessionStream::Kind::kBulk, offered_again)) {
      refusal = Admit(offered);
      refusal.Update(CheckFingerprint(offered_again));
      if (refusal.ok()) {
        if (!logged.ok()) LogInfo("the worker at %s is back", address_);
        logged = absl::OkStatus();
        Exchange(streams);
      }
    }
    const absl::Status end = streams.Finish();
    if (!refusal.ok()) return refusal;
    if (absl::IsUnimplemented(end)) return WithContext(end, address_);
    return Error(absl::StatusCode::kUnavailable,
                 "lost the worker at %s (%s); reconnecting", address_,
                 end.ToString());
  }

  // The first worker fixes what this engine serves.
  absl::Status Admit(const wire::EngineInfo& offered) {
    const std::lock_guard lock(mutex_);
    if (!first_contact_) info_ = FromWire(offered);
    return CheckFingerprint(offered);
  }

  absl::Status CheckFingerprint(const wire::EngineInfo& offered) const {
    if (offered.fingerprint() == info_.fingerprint) return absl::OkStatus();
    return Error(absl::StatusCode::kFailedPrecondition,
                 "refusing the worker at %s: its fingerprint changed from %s "
                 "to %s; start it as before, or restart the router",
                 address_, info_.fingerprint, offered.fingerprint());
  }

  void Exchange(Streams& streams) {
    Outbox outbox;
    Outbox bulk_outbox;
    const std::jthread writer(
        [&] { streams.tokens.WriteCommands(outbox, multiplexer_); });
    const std::jthread bulk_writer(
        [&] { streams.bulk.WriteCommands(bulk_outbox, multiplexer_); });
    multiplexer_.Attach(outbox, bulk_outbox);
    AnnounceLiveness();
    const auto read = [&](SessionStream& stream) {
      const absl::Status status = stream.ReadOutputs(multiplexer_);
      if (!status.ok()) LogError("%s: %s", address_, status.message());
      streams.Cancel();
    };
    std::jthread bulk_reader(read, std::ref(streams.bulk));
    read(streams.tokens);
    bulk_reader.join();  // No token may follow the error below.
    // Clients see this, so it leaves the cluster's addresses out.
    multiplexer_.Detach(absl::UnavailableError(
        "the replica that serves the model was lost; try again"));
    AnnounceLiveness();
    outbox.Close();
    bulk_outbox.Close();
  }

  void AnnounceLiveness() {
    const std::lock_guard lock(mutex_);
    first_contact_ = absl::OkStatus();
    changed_.notify_all();
    if (watcher_) watcher_(live());
  }

  const std::string address_;
  const std::unique_ptr<wire::Worker::Stub> stub_;
  Multiplexer multiplexer_;
  EngineInfo info_;  // Fixed once `first_contact_` is set.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<absl::Status> first_contact_;
  std::function<void(bool)> watcher_;

  std::jthread reader_;  // Last: it uses all of the above.
};

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteEngine>> RemoteEngine::Connect(
    const std::string& address,
    std::chrono::steady_clock::time_point deadline) {
  auto engine = std::make_unique<RemoteEngineImpl>(address);
  RETURN_IF_ERROR(engine->AwaitWorker(deadline));
  return engine;
}

}  // namespace lockstep
