#ifndef LOCKSTEP_TESTS_SERVICES_ROUTER_REPLICAS_FAKE_REPLICA_H_
#define LOCKSTEP_TESTS_SERVICES_ROUTER_REPLICAS_FAKE_REPLICA_H_

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "worker/rpc/remote_engine.h"

namespace lockstep::testing {

// It depends on all the tokens before it, so a wrong replay shows.
inline TokenId NextFakeToken(const EngineRequest& request) {
  uint32_t hash = 1;
  for (const TokenId token : request.prompt) hash = hash * 31 + token;
  for (const TokenId token : request.generated) hash = hash * 37 + token;
  return static_cast<TokenId>(hash % 50021);
}

inline std::vector<TokenId> UndisturbedAnswer(EngineRequest request) {
  while (std::ssize(request.generated) < request.max_tokens) {
    request.generated.push_back(NextFakeToken(request));
  }
  return request.generated;
}

// A replica with one session, which computes when a test says so.
class FakeReplica final : public RemoteEngine {
 public:
  explicit FakeReplica(std::string fingerprint = "same")
      : info_{.model_name = "fake", .fingerprint = std::move(fingerprint)} {}

  const EngineInfo& info() const override { return info_; }
  EngineLoad load() const override { return report; }
  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    return TextAssets{};
  }
  const std::string& address() const override { return info_.model_name; }
  ReplicaState state() const override { return state_; }
  absl::Status trouble() const override { return absl::OkStatus(); }
  void Disconnect() override { SetState(ReplicaState::kDown); }

  int open_requests() const override {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(open_.size());
  }

  std::unique_ptr<EngineSession> OpenSession(OutputCallback callback) override {
    const std::lock_guard lock(callback_mutex_);
    callback_ = std::move(callback);
    return std::make_unique<Session>(*this);
  }

  void WatchState(std::function<void(ReplicaState)> watcher) override {
    const std::lock_guard lock(callback_mutex_);
    watcher_ = std::move(watcher);
    watcher_(state_);
  }

  void SetState(ReplicaState state) {
    const std::lock_guard lock(callback_mutex_);
    state_ = state;
    if (watcher_) watcher_(state);
  }

  // The refusals that are due, and a token for each request. With `lost`, those
  // have that error instead.
  std::vector<EngineOutput> Compute(bool lost = false) {
    const std::lock_guard lock(mutex_);
    std::vector<EngineOutput> outputs = std::exchange(refusals_, {});
    for (auto& [id, request] : open_) {
      EngineOutput& output = outputs.emplace_back(EngineOutput{.id = id});
      output.token = NextFakeToken(request);
      request.generated.push_back(output.token);
      if (lost) {
        output.status = absl::UnavailableError("lost");
      } else if (std::ssize(request.generated) == request.max_tokens) {
        output.finish_reason = FinishReason::kLength;
      }
    }
    for (const EngineOutput& output : outputs) {
      if (output.ends_request()) open_.erase(output.id);
    }
    return outputs;
  }

  void Send(std::vector<EngineOutput> outputs) {
    const std::lock_guard lock(callback_mutex_);
    if (callback_) callback_(std::move(outputs));
  }

  void Step(int steps = 1) {
    for (int i = 0; i < steps; ++i) Send(Compute());
  }

  void Kill() {
    std::vector<EngineOutput> errors = Compute(/*lost=*/true);
    SetState(ReplicaState::kDown);
    Send(std::move(errors));
  }

  bool Runs(const std::function<bool(const EngineRequest&)>& matches) const {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(
        open_, [&](const auto& entry) { return matches(entry.second); });
  }

  // Not thread-safe.
  EngineLoad report = {.page_tokens = 4};
  size_t capacity = 100000;
  std::vector<RequestBatch> batches;

 private:
  class Session final : public EngineSession {
   public:
    explicit Session(FakeReplica& owner) : owner_(owner) {}

    ~Session() override {
      const std::lock_guard lock(owner_.callback_mutex_);
      owner_.callback_ = nullptr;
    }

    void SubmitAll(RequestBatch requests) override {
      const std::lock_guard lock(owner_.mutex_);
      owner_.batches.push_back(requests);
      for (auto& [id, request] : requests) {
        if (owner_.open_.size() < owner_.capacity) {
          owner_.open_.emplace(id, std::move(request));
        } else {
          owner_.refusals_.push_back(
              {.id = id, .status = absl::ResourceExhaustedError("full")});
        }
      }
    }

    void Cancel(RequestId id) override {
      const std::lock_guard lock(owner_.mutex_);
      owner_.open_.erase(id);
    }

   private:
    FakeReplica& owner_;
  };

  const EngineInfo info_;
  std::atomic<ReplicaState> state_ = ReplicaState::kLive;

  std::mutex callback_mutex_;
  OutputCallback callback_;
  std::function<void(ReplicaState)> watcher_;

  mutable std::mutex mutex_;
  std::map<RequestId, EngineRequest> open_;
  std::vector<EngineOutput> refusals_;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SERVICES_ROUTER_REPLICAS_FAKE_REPLICA_H_
