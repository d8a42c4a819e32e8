#include "services/router/replicas/replica_pool.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "core/logging.h"
#include "core/status_macros.h"
#include "services/router/replicas/coordinator.h"

namespace lockstep::replicas {
namespace {

// How often the deadlines of held requests are looked at.
constexpr std::chrono::milliseconds kPoolTick{50};

// Gives the coordinator a lock and a clock, and carries its outputs to the
// sessions. A token goes there on the thread of the replica that sent it.
class ThreadedPool final : public ReplicaPool {
 public:
  ThreadedPool(EngineInfo info, PoolOptions options)
      : info_(std::move(info)),
        options_(std::move(options)),
        coordinator_(info_.model_name, options_,
                     [this](SessionId session, EngineOutput output) {
                       const std::shared_ptr<Inbox>& inbox =
                           inboxes_.at(session);
                       if (inbox->outputs.empty()) unread_.push_back(inbox);
                       inbox->outputs.push_back(std::move(output));
                     }),
        keeper_([this](const std::stop_token& stop) { KeepTime(stop); }) {}

  ~ThreadedPool() override { DropLinks(); }

  const EngineInfo& info() const override { return info_; }

  EngineLoad load() const override {
    const std::lock_guard lock(mutex_);
    return coordinator_.load();
  }

  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    absl::StatusOr<TextAssets> assets =
        absl::UnavailableError("no replica of the model is available");
    for (const auto& engine : Engines()) {
      if (IsUp(engine->state())) assets = engine->ReadTextAssets();
      if (assets.ok()) break;
    }
    return assets;
  }

  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override {
    auto inbox = std::make_shared<Inbox>();
    inbox->callback = std::move(on_outputs);
    const std::lock_guard lock(mutex_);
    inboxes_.emplace(++last_session_, inbox);
    return std::make_unique<Session>(*this, last_session_, std::move(inbox));
  }

  absl::Status Add(std::shared_ptr<RemoteEngine> replica) override {
    if (replica->info().fingerprint != info_.fingerprint) {
      return Error(absl::StatusCode::kFailedPrecondition,
                   "the worker at %s has the fingerprint %s, not the pool's %s",
                   replica->address(), replica->info().fingerprint,
                   info_.fingerprint);
    }
    const std::lock_guard membership(membership_mutex_);
    RemoteEngine& engine = *replica;
    auto session = engine.OpenSession([this](std::vector<EngineOutput> step) {
      Apply([&] { coordinator_.Receive(std::move(step)); });
      Deliver();
    });
    Post([&] {
      coordinator_.Add(engine, *session);
      links_[&engine] = {std::move(replica), std::move(session)};
    });
    engine.WatchState(
        [this, &engine](ReplicaState state) { NoteState(engine, state); });
    return absl::OkStatus();
  }

  void Remove(const RemoteEngine& replica) override {
    const std::lock_guard membership(membership_mutex_);
    Links::node_type link;
    Post([&] {
      coordinator_.Remove(replica);
      link = links_.extract(&replica);
    });
    if (link.empty()) return;
    link.mapped().engine->WatchState([](ReplicaState) {});
    AnnounceHealth();
  }

  int open_requests() const override {
    const std::lock_guard lock(mutex_);
    return coordinator_.open_requests();
  }

  int live_replicas() const override {
    const std::lock_guard lock(mutex_);
    return coordinator_.CountMembers(ReplicaState::kLive);
  }

  void Disconnect() override {
    Post([&] { coordinator_.Close(); });
    for (const auto& engine : Engines()) engine->Disconnect();
    AnnounceHealth();
  }

 private:
  // The part of a session that a delivery in progress keeps alive.
  struct Inbox {
    std::mutex callback_mutex;          // Taken before the pool's mutex.
    OutputCallback callback;            // Empty once the session is gone.
    std::vector<EngineOutput> outputs;  // Under the pool's mutex.
  };

  // Destroying one waits for a callback, which takes the pool's mutex.
  struct Link {
    std::shared_ptr<RemoteEngine> engine;
    std::unique_ptr<EngineSession> session;
  };
  using Links = std::map<const RemoteEngine*, Link>;

  class Session final : public EngineSession {
   public:
    Session(ThreadedPool& pool, SessionId id, std::shared_ptr<Inbox> inbox)
        : pool_(pool), id_(id), inbox_(std::move(inbox)) {}

    ~Session() override {
      const std::lock_guard lock(inbox_->callback_mutex);
      inbox_->callback = nullptr;
      pool_.Post([&] {
        pool_.coordinator_.CancelAll(id_);
        pool_.inboxes_.erase(id_);
      });
    }

    void SubmitAll(RequestBatch requests) override {
      pool_.Post([&] { pool_.coordinator_.Submit(id_, std::move(requests)); });
    }

    void Cancel(RequestId id) override {
      pool_.Post([&] { pool_.coordinator_.Cancel({id_, id}); });
    }

   private:
    ThreadedPool& pool_;
    const SessionId id_;
    const std::shared_ptr<Inbox> inbox_;
  };

  // Runs `event`, which tells the coordinator something. The caller delivers
  // the outputs that come of it, unless `wake_keeper` leaves them to the
  // keeper.
  template <typename Event>
  void Apply(const Event& event, bool wake_keeper = false) {
    const std::lock_guard lock(mutex_);
    const bool was_holding = coordinator_.held_requests() > 0;
    coordinator_.SetTime(Clock::now());
    event();
    coordinator_.Settle();
    if ((wake_keeper && !unread_.empty()) ||
        (!was_holding && coordinator_.held_requests() > 0)) {
      changed_.notify_one();
    }
  }

  // For threads on which sessions may not be called back.
  template <typename Event>
  void Post(const Event& event) {
    Apply(event, /*wake_keeper=*/true);
  }

  // A session's outputs are taken under its callback's lock, so they keep their
  // order even when two replicas' threads carry them.
  void Deliver() {
    for (const std::shared_ptr<Inbox>& inbox : Take(unread_)) {
      const std::lock_guard lock(inbox->callback_mutex);
      std::vector<EngineOutput> outputs = Take(inbox->outputs);
      if (inbox->callback && !outputs.empty()) {
        inbox->callback(std::move(outputs));
      }
    }
  }

  template <typename Guarded>
  Guarded Take(Guarded& guarded) {
    const std::lock_guard lock(mutex_);
    return std::exchange(guarded, {});
  }

  void KeepTime(const std::stop_token& stop) {
    const auto has_mail = [this] { return !unread_.empty(); };
    while (!stop.stop_requested()) {
      {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, stop, [&] {
          return has_mail() || coordinator_.held_requests() > 0;
        });
        changed_.wait_for(lock, stop, kPoolTick, has_mail);
      }
      Apply([&] { coordinator_.Expire(); });
      Deliver();
    }
  }

  void NoteState(const RemoteEngine& engine, ReplicaState state) {
    Post([&] { coordinator_.SetState(engine, state); });
    AnnounceHealth();
  }

  void AnnounceHealth() {
    const std::lock_guard lock(announce_mutex_);
    const bool healthy = live_replicas() > 0;
    if (std::exchange(healthy_, healthy) != healthy && options_.on_health) {
      options_.on_health(healthy);
    }
  }

  std::vector<std::shared_ptr<RemoteEngine>> Engines() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<RemoteEngine>> engines;
    engines.reserve(links_.size());
    for (const auto& [key, link] : links_) engines.push_back(link.engine);
    return engines;
  }

  void DropLinks() {
    for (const auto& engine : Engines()) {
      engine->WatchState([](ReplicaState) {});
    }
    Apply([&] { coordinator_.Close(); });
    Take(links_);
  }

  const EngineInfo info_;
  const PoolOptions options_;

  // The locks, in the order in which they are taken.
  std::mutex membership_mutex_;
  std::mutex announce_mutex_;
  std::optional<bool> healthy_;  // As last announced.
  mutable std::mutex mutex_;

  Links links_;
  SessionId last_session_ = 0;
  std::map<SessionId, std::shared_ptr<Inbox>> inboxes_;
  std::vector<std::shared_ptr<Inbox>> unread_;  // Those that have outputs.
  Coordinator coordinator_;

  std::condition_variable_any changed_;
  std::jthread keeper_;  // Last: it uses all of the above.
};

}  // namespace
}  // namespace lockstep::replicas

namespace lockstep {

std::unique_ptr<ReplicaPool> ReplicaPool::Create(
    std::shared_ptr<RemoteEngine> first, PoolOptions options) {
  auto pool = std::make_unique<replicas::ThreadedPool>(first->info(),
                                                       std::move(options));
  const absl::Status added = pool->Add(std::move(first));
  CHECK(added.ok());
  return pool;
}

}  // namespace lockstep
