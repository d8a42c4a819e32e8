#include "services/router/replicas/replica_pool.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// A batch up to this size stays on one replica, where it shares steps and a
// common prefix. A larger one is dealt out in such parts.
constexpr size_t kDealtRequests = 64;

// A tie goes to the first, so a lone client keeps finding its cached prefix. If
// none is live, the first refuses the request.
size_t LeastLoaded(const std::vector<int64_t>& loads) {
  return std::ranges::min_element(loads) - loads.begin();
}

}  // namespace

// A session with each replica, behind one callback.
class ReplicaPool::Session final : public EngineSession {
 public:
  using Batch = std::vector<std::pair<RequestId, EngineRequest>>;

  Session(const ReplicaPool& pool, OutputCallback on_outputs)
      : pool_(pool), on_outputs_(std::move(on_outputs)) {
    for (const auto& replica : pool.replicas_) {
      sessions_.push_back(
          replica->OpenSession([this](std::vector<EngineOutput> outputs) {
            const std::lock_guard lock(callback_mutex_);
            if (on_outputs_) on_outputs_(std::move(outputs));
          }));
    }
  }

  // A callback may use any of the sessions, so none may run once one is gone.
  ~Session() override {
    const std::lock_guard lock(callback_mutex_);
    on_outputs_ = nullptr;
  }

  void Submit(RequestId id, EngineRequest request) override {
    sessions_[LeastLoaded(pool_.Loads())]->Submit(id, std::move(request));
  }

  void SubmitAll(Batch requests) override {
    std::vector<int64_t> loads = pool_.Loads();
    std::vector<Batch> shares(sessions_.size());
    size_t replica = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      if (i % kDealtRequests == 0) replica = LeastLoaded(loads);
      shares[replica].push_back(std::move(requests[i]));
      ++loads[replica];
    }
    for (size_t i = 0; i < shares.size(); ++i) {
      if (!shares[i].empty()) sessions_[i]->SubmitAll(std::move(shares[i]));
    }
  }

  // The sessions that do not know `id` ignore it.
  void Cancel(RequestId id) override {
    for (const auto& session : sessions_) session->Cancel(id);
  }

 private:
  const ReplicaPool& pool_;
  std::mutex callback_mutex_;
  OutputCallback on_outputs_;
  std::vector<std::unique_ptr<EngineSession>> sessions_;  // By replica.
};

absl::StatusOr<std::unique_ptr<ReplicaPool>> ReplicaPool::Create(
    std::vector<std::unique_ptr<RemoteEngine>> replicas,
    std::function<void(bool)> on_health) {
  CHECK(!replicas.empty());
  const RemoteEngine& first = *replicas.front();
  for (const auto& other : replicas) {
    if (other->info().fingerprint != first.info().fingerprint) {
      return Error(absl::StatusCode::kFailedPrecondition,
                   "the workers at %s and %s have different fingerprints (%s "
                   "and %s); give all the same build, model, --context and "
                   "--kv-cache-dtype",
                   first.address(), other->address(), first.info().fingerprint,
                   other->info().fingerprint);
    }
  }
  return std::unique_ptr<ReplicaPool>(
      new ReplicaPool(std::move(replicas), std::move(on_health)));
}

ReplicaPool::ReplicaPool(std::vector<std::unique_ptr<RemoteEngine>> replicas,
                         std::function<void(bool)> on_health)
    : on_health_(std::move(on_health)),
      live_(replicas.size(), false),
      replicas_(std::move(replicas)) {
  for (size_t i = 0; i < replicas_.size(); ++i) {
    replicas_[i]->WatchLiveness(
        [this, i](bool live) { NoteLiveness(i, live); });
  }
}

absl::StatusOr<TextAssets> ReplicaPool::ReadTextAssets() const {
  return replicas_[LeastLoaded(Loads())]->ReadTextAssets();
}

std::unique_ptr<EngineSession> ReplicaPool::OpenSession(
    OutputCallback on_outputs) {
  return std::make_unique<Session>(*this, std::move(on_outputs));
}

void ReplicaPool::Disconnect() {
  for (const auto& replica : replicas_) replica->Disconnect();
}

// The open requests of each replica. One that is lost counts as the busiest.
std::vector<int64_t> ReplicaPool::Loads() const {
  std::vector<int64_t> loads;
  loads.reserve(replicas_.size());
  for (const auto& replica : replicas_) {
    loads.push_back(replica->live() ? replica->open_requests()
                                    : std::numeric_limits<int>::max());
  }
  return loads;
}

void ReplicaPool::NoteLiveness(size_t replica, bool live) {
  const std::lock_guard lock(health_mutex_);
  live_[replica] = live;
  on_health_(std::ranges::count(live_, true) > 0);
}

}  // namespace lockstep
