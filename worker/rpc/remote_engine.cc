#include "worker/rpc/remote_engine.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "core/logging.h"
#include "core/pause.h"
#include "core/status_macros.h"
#include "grpc/grpc.h"
#include "protos/rpc/address.h"
#include "protos/rpc/tls.h"
#include "worker/rpc/multiplexer.h"
#include "worker/rpc/wire.h"
#include "worker/rpc/worker_link.h"

namespace lockstep {
namespace {

// The pause between attempts to connect doubles from the first to a longest.
// Attempts on this machine cost next to nothing.
constexpr std::chrono::milliseconds kFirstReopenPause{25};
constexpr std::chrono::milliseconds kLongestLocalReopenPause{100};
constexpr std::chrono::milliseconds kLongestReopenPause{500};

// Makes one WorkerLink after another, each on a connection of its own: the last
// one may be dead without TCP knowing it.
class RemoteEngineImpl final : public RemoteEngine {
 public:
  RemoteEngineImpl(std::string address, LinkOptions options)
      : address_(std::move(address)),
        options_(std::move(options)),
        reader_([this](const std::stop_token& stop) { KeepConnected(stop); }) {}

  const EngineInfo& info() const override {
    return state() == ReplicaState::kConnecting ? no_info_ : info_;
  }

  EngineLoad load() const override {
    const std::lock_guard lock(mutex_);
    return load_;
  }

  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<WorkerLink> link = link_;
    lock.unlock();
    if (link == nullptr) {
      return Error(absl::StatusCode::kUnavailable,
                   "the worker at %s is not connected", address_);
    }
    wire::DescribeResponse response;
    const absl::Status status = link->Describe(response);
    if (absl::IsCancelled(status)) return Lost(status);
    RETURN_IF_ERROR(WithContext(status, "the worker at " + address_));
    RETURN_IF_ERROR(CheckFingerprint(response.info()));
    return FromWire(std::move(*response.mutable_text_assets()));
  }

  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override {
    return multiplexer_.OpenSession(std::move(on_outputs));
  }

  const std::string& address() const override { return address_; }

  ReplicaState state() const override {
    const std::lock_guard lock(mutex_);
    return state_;
  }

  absl::Status trouble() const override {
    const std::lock_guard lock(mutex_);
    return trouble_;
  }

  int open_requests() const override { return multiplexer_.open_requests(); }

  void WatchState(std::function<void(ReplicaState)> watcher) override {
    const std::lock_guard lock(watcher_mutex_);
    watcher_ = std::move(watcher);
    if (watcher_) watcher_(state());
  }

  void Disconnect() override { reader_.request_stop(); }

 private:
  void KeepConnected(const std::stop_token& stop) {
    // gRPC would shut down and start again if no channel were left in between.
    grpc_init();
    std::chrono::milliseconds pause = kFirstReopenPause;
    do {
      const bool served = RunLink(stop);
      const std::chrono::milliseconds longest =
          rpc::IsLocalAddress(address_) && !NeedsAnOperator(trouble())
              ? kLongestLocalReopenPause
              : kLongestReopenPause;
      pause = served ? kFirstReopenPause : std::min(2 * pause, longest);
    } while (state() != ReplicaState::kReplaced &&
             PauseUnlessStopped(pause, stop));
    grpc_shutdown();
  }

  // Returns whether the link came up.
  bool RunLink(const std::stop_token& stop) {
    const auto link =
        std::make_shared<WorkerLink>(address_, options_.credentials);
    const std::stop_callback cancel(stop, [&link] { link->End(); });
    wire::SessionResponse ready;
    wire::SessionResponse bulk_ready;
    if (!link->Open(ready, bulk_ready)) {
      const absl::Status end = link->Finish();
      if (!stop.stop_requested()) NoteFailedAttempt(end);
      return false;
    }
    // The first worker fixes what this engine serves.
    if (state() == ReplicaState::kConnecting) info_ = FromWire(ready.info());
    absl::Status refusal = CheckFingerprint(ready.info());
    refusal.Update(CheckFingerprint(bulk_ready.info()));
    if (!refusal.ok()) {
      link->Finish().IgnoreError();
      LogInfo("%s", refusal.message());
      SetLink(nullptr, refusal);
      SetState(ReplicaState::kReplaced);
      return false;
    }
    Serve(link, ready.report(), stop);
    return true;
  }

  void NoteFailedAttempt(const absl::Status& end) {
    absl::Status why = WithContext(rpc::ExplainClusterTls(end),
                                   "cannot use the worker at " + address_);
    if (end.ok() || absl::IsUnimplemented(end)) {
      why = Invalid(
          "the server at %s is not a worker; give the address that rank 0 "
          "listens on",
          address_);
    } else if (!absl::IsUnauthenticated(why)) {
      why = absl::UnavailableError(why.message());
    }
    // A worker that stays refused is worth one line. Until the first has been
    // accepted, it is for the owner to tell.
    if (state() == ReplicaState::kDown && NeedsAnOperator(why) &&
        why.code() != trouble().code()) {
      LogWarning("%s", why.message());
    }
    SetLink(nullptr, why);
  }

  absl::Status CheckFingerprint(const wire::EngineInfo& offered) const {
    if (offered.fingerprint() == info_.fingerprint) return absl::OkStatus();
    return Error(
        absl::StatusCode::kFailedPrecondition,
        "the worker at %s was replaced: its fingerprint changed from %s "
        "to %s",
        address_, info_.fingerprint, offered.fingerprint());
  }

  absl::Status Lost(const absl::Status& end) const {
    return Error(
        absl::StatusCode::kUnavailable, "lost the worker at %s (%s)", address_,
        end.ok() || absl::IsCancelled(end) ? "it hung up" : end.message());
  }

  void Serve(const std::shared_ptr<WorkerLink>& link,
             const wire::Report& first_report, const std::stop_token& stop) {
    const auto on_attached = [&] {
      if (state() == ReplicaState::kDown) {
        LogInfo("the worker at %s is back", address_);
      }
      SetLink(link, absl::OkStatus());
      TakeReport(first_report);
    };
    const absl::Status loss = Lost(link->Serve(
        multiplexer_, options_.worker_timeout, on_attached,
        [this](const wire::Report& report) { TakeReport(report); }));
    if (!stop.stop_requested()) LogEnd(loss);
    SetLink(nullptr, loss);
    SetState(ReplicaState::kDown);
    // Clients see this, so it leaves the cluster's addresses out.
    multiplexer_.Detach(absl::UnavailableError(
        "the replica that serves the model was lost; try again"));
  }

  void LogEnd(const absl::Status& loss) const {
    if (state() == ReplicaState::kDraining && open_requests() == 0) {
      LogInfo("the worker at %s has left", address_);
    } else {
      LogWarning("%s; reconnecting", loss.message());
    }
  }

  void TakeReport(const wire::Report& report) {
    {
      const std::lock_guard lock(mutex_);
      load_ = FromWire(report);
    }
    SetState(report.draining() ? ReplicaState::kDraining : ReplicaState::kLive);
  }

  void SetLink(std::shared_ptr<WorkerLink> link, const absl::Status& trouble) {
    const std::lock_guard lock(mutex_);
    link_.swap(link);
    trouble_ = trouble;
  }

  // Only the thread of `reader_` changes the state.
  void SetState(ReplicaState next) {
    if (state() == next) return;
    const std::lock_guard watcher_lock(watcher_mutex_);
    {
      const std::lock_guard lock(mutex_);
      state_ = next;
    }
    if (watcher_) watcher_(next);
  }

  const std::string address_;
  const LinkOptions options_;
  Multiplexer multiplexer_;
  const EngineInfo no_info_{};
  EngineInfo info_;  // Fixed once the state has left kConnecting.

  std::mutex watcher_mutex_;  // Taken before `mutex_`.
  std::function<void(ReplicaState)> watcher_;

  mutable std::mutex mutex_;
  ReplicaState state_ = ReplicaState::kConnecting;
  absl::Status trouble_;
  EngineLoad load_;
  std::shared_ptr<WorkerLink> link_;  // Null unless it is up.

  std::jthread reader_;  // Last: it uses all of the above.
};

}  // namespace

std::unique_ptr<RemoteEngine> RemoteEngine::Open(const std::string& address,
                                                 const LinkOptions& options) {
  return std::make_unique<RemoteEngineImpl>(address, options);
}

}  // namespace lockstep
