#include "services/cli/hosting/attached_model.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/pause.h"
#include "core/status_macros.h"
#include "services/cli/process/stopwatch.h"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kStartUpPoll{5};
constexpr std::chrono::milliseconds kFleetPoll{50};
constexpr std::chrono::seconds kTextModelRetryPause{2};

absl::Status NoWorkerCame(const std::vector<const RemoteEngine*>& unanswered) {
  std::string message =
      "no worker became ready in time; start one, or raise --join-timeout";
  for (const RemoteEngine* engine : unanswered) {
    const absl::Status trouble = engine->trouble();
    absl::StrAppend(&message, "; ",
                    trouble.ok() ? engine->address() + " has not answered"
                                 : trouble.message());
  }
  return absl::DeadlineExceededError(message);
}

}  // namespace

// The model's entry among the served ones. Open calls keep a pool alive, and
// what it reports late must not be taken for news of the name's next holder.
class AttachedModel::Listing {
 public:
  explicit Listing(ServedModels& models) : models_(models) {}

  ModelInfo info() const {
    const std::lock_guard lock(mutex_);
    return info_;
  }

  void Use(std::shared_ptr<EngineTextModel> model, std::string fingerprint) {
    const std::lock_guard lock(mutex_);
    if (listed_) models_.Replace(info_.name, model);
    info_ = model->Info();
    model_ = std::move(model);
    fingerprint_ = std::move(fingerprint);
    Announce();
  }

  absl::Status Add() {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(models_.Add(model_));
    listed_ = true;
    Announce();
    return absl::OkStatus();
  }

  void SetLive(const std::string& fingerprint, bool live) {
    const std::lock_guard lock(mutex_);
    if (live) {
      live_.insert(fingerprint);
    } else {
      live_.erase(fingerprint);
    }
    Announce();
  }

  void Remove() {
    const std::lock_guard lock(mutex_);
    if (listed_) models_.Remove(info_.name).IgnoreError();
    listed_ = false;
    model_.reset();  // Its pool holds this object.
  }

 private:
  void Announce() {
    if (listed_) models_.SetLive(info_.name, live_.contains(fingerprint_));
  }

  ServedModels& models_;
  mutable std::mutex mutex_;
  std::shared_ptr<EngineTextModel> model_;  // It takes the new requests.
  ModelInfo info_;
  std::string fingerprint_;
  std::set<std::string> live_;  // Those with a live replica.
  bool listed_ = false;
};

absl::StatusOr<std::unique_ptr<AttachedModel>> AttachedModel::Connect(
    FrontState& state, FleetOptions options, Clock::time_point deadline,
    Clock::duration patience) {
  Stopwatch stopwatch;
  std::unique_ptr<AttachedModel> model(
      new AttachedModel(state, std::move(options)));
  RETURN_IF_ERROR(model->AwaitReplicas(deadline, patience));
  LogInfo("connected to the workers in %.2f s", stopwatch.Lap());
  while (true) {
    absl::Status failure = model->LoadVersions();
    model->ChooseVersion();
    if (model->current_ != nullptr) break;
    // A replica that was lost just now may be back, or another may come.
    if (!failure.ok() && !absl::IsUnavailable(failure)) return failure;
    RETURN_IF_ERROR(model->AwaitReplicas(deadline, {}));
  }
  LogInfo("loaded the tokenizer and template in %.2f s", stopwatch.Lap());
  model->thread_ =
      std::jthread(std::bind_front(&AttachedModel::Follow, model.get()));
  return model;
}

AttachedModel::AttachedModel(FrontState& state, FleetOptions options)
    : limits_(state.limits.request),
      series_names_(state.series_names),
      listing_(std::make_shared<Listing>(state.models)),
      fleet_(std::make_unique<Fleet>(
          std::move(options), std::bind_front(&Listing::SetLive, listing_))) {}

AttachedModel::~AttachedModel() { Detach(); }

ModelInfo AttachedModel::info() const { return listing_->info(); }

absl::Status AttachedModel::Serve() { return listing_->Add(); }

void AttachedModel::Detach() {
  std::call_once(detached_, [this] {
    thread_ = {};
    listing_->Remove();
    for (const auto& [pool, version] : versions_) {
      if (version.model != nullptr) version.model->Close().IgnoreError();
    }
    fleet_.reset();
  });
}

absl::Status AttachedModel::AwaitReplicas(Clock::time_point deadline,
                                          Clock::duration patience) {
  std::optional<Clock::time_point> enough;
  while (true) {
    std::this_thread::sleep_for(kStartUpPoll);
    fleet_->Update();
    RETURN_IF_ERROR(fleet_->CheckListed());
    fleet_->LogRefusals();
    const std::vector<const RemoteEngine*> unanswered = fleet_->Unanswered();
    const Clock::time_point now = Clock::now();
    if (std::ranges::any_of(fleet_->pools(), [](const Fleet::Pool& pool) {
          return pool->live_replicas() > 0;
        })) {
      if (!enough) enough = now + patience;
      if (unanswered.empty() || now >= *enough) return absl::OkStatus();
    } else if (now >= deadline) {
      return NoWorkerCame(unanswered);
    }
  }
}

void AttachedModel::Follow(const std::stop_token& stop) {
  while (PauseUnlessStopped(kFleetPoll, stop)) {
    fleet_->Update();
    fleet_->LogRefusals();
    if (const absl::Status failure = LoadVersions(); !failure.ok()) {
      LogError("cannot serve the new replicas: %s", failure.message());
    }
    ChooseVersion();
    DropVersions();
  }
}

// Gives each live pool its text model, ahead of the need for it. It returns an
// error only the first time that a pool gives it.
absl::Status AttachedModel::LoadVersions() {
  absl::Status news;
  for (const Fleet::Pool& pool : fleet_->pools()) {
    Version& version = versions_[pool];
    if (version.model != nullptr || pool->live_replicas() == 0 ||
        Clock::now() < version.next_attempt) {
      continue;
    }
    auto model = MakeTextModel(pool, limits_, series_names_);
    if (model.ok()) {
      version.model = *std::move(model);
      continue;
    }
    if (model.status() != version.failure) news.Update(model.status());
    version.failure = model.status();
    version.next_attempt = Clock::now() + kTextModelRetryPause;
  }
  return news;
}

// A tie changes nothing, so that clients do not see two versions by turns.
void AttachedModel::ChooseVersion() {
  Fleet::Pool best = current_;
  for (const Fleet::Pool& pool : fleet_->pools()) {
    if (versions_[pool].model == nullptr) continue;
    if (best == nullptr || pool->live_replicas() > best->live_replicas()) {
      best = pool;
    }
  }
  if (best == current_) return;
  listing_->Use(versions_[best].model, best->info().fingerprint);
  if (current_ != nullptr) {
    LogInfo("new requests go to the replicas with fingerprint %s, not %s",
            best->info().fingerprint, current_->info().fingerprint);
  }
  current_ = best;
}

// What still waits for a pool that has been succeeded, and has no address left
// to hope for, fails now and not at --failover-timeout.
void AttachedModel::DropVersions() {
  std::erase_if(versions_, [this](const auto& entry) {
    const auto& [pool, version] = entry;
    if (pool == current_ || fleet_->HasMembers(pool)) return false;
    if (version.model != nullptr) version.model->Close().IgnoreError();
    fleet_->Drop(pool);
    LogInfo("no replica with fingerprint %s is left", pool->info().fingerprint);
    return true;
  });
}

}  // namespace lockstep
