#include "services/cli/attached_model.h"

#include <optional>
#include <utility>
#include <vector>

#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/stopwatch.h"

namespace lockstep {
namespace {

absl::StatusOr<std::vector<std::unique_ptr<RemoteEngine>>> ConnectReplicas(
    std::span<const std::string> workers,
    std::chrono::steady_clock::time_point deadline) {
  std::vector<std::unique_ptr<RemoteEngine>> replicas;
  for (const std::string& address : workers) {
    auto replica = RemoteEngine::Connect(address, deadline);
    if (absl::IsDeadlineExceeded(replica.status())) {
      return Error(replica.status().code(),
                   "%s; start it, or raise --join-timeout",
                   replica.status().message());
    }
    RETURN_IF_ERROR(replica.status());
    replicas.push_back(*std::move(replica));
  }
  return replicas;
}

}  // namespace

// The model's entry among the served ones. Open calls keep the pool alive, and
// what it reports late must not be taken for news of the name's next holder.
class AttachedModel::Listing {
 public:
  explicit Listing(ServedModels& models) : models_(models) {}

  absl::Status Add(const std::shared_ptr<EngineTextModel>& model) {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(models_.Add(model));
    name_ = model->Info().name;
    models_.SetLive(*name_, live_);
    return absl::OkStatus();
  }

  void SetLive(bool live) {
    const std::lock_guard lock(mutex_);
    live_ = live;
    if (name_) models_.SetLive(*name_, live);
  }

  void Remove() {
    const std::lock_guard lock(mutex_);
    if (name_) models_.Remove(*name_).IgnoreError();
    name_.reset();
  }

 private:
  ServedModels& models_;
  std::mutex mutex_;
  std::optional<std::string> name_;  // Set while it is served.
  bool live_ = true;
};

absl::StatusOr<std::unique_ptr<AttachedModel>> AttachedModel::Connect(
    FrontState& state, std::span<const std::string> workers,
    std::chrono::steady_clock::time_point deadline) {
  Stopwatch stopwatch;
  ASSIGN_OR_RETURN(auto replicas, ConnectReplicas(workers, deadline));
  auto listing = std::make_shared<Listing>(state.models);
  ASSIGN_OR_RETURN(
      std::shared_ptr<ReplicaPool> pool,
      ReplicaPool::Create(std::move(replicas),
                          [listing](bool live) { listing->SetLive(live); }));
  LogInfo("connected to the workers in %.2f s", stopwatch.Lap());
  ASSIGN_OR_RETURN(std::shared_ptr<EngineTextModel> model,
                   MakeTextModel(pool, state.limits.request));
  LogInfo("loaded the tokenizer and template in %.2f s", stopwatch.Lap());
  return std::unique_ptr<AttachedModel>(
      new AttachedModel(std::move(listing), std::move(pool), std::move(model)));
}

AttachedModel::AttachedModel(std::shared_ptr<Listing> listing,
                             std::shared_ptr<ReplicaPool> pool,
                             std::shared_ptr<EngineTextModel> model)
    : listing_(std::move(listing)),
      pool_(std::move(pool)),
      model_(std::move(model)) {}

absl::Status AttachedModel::Serve() { return listing_->Add(model_); }

void AttachedModel::Detach() {
  std::call_once(detached_, [this] {
    listing_->Remove();
    model_->Close().IgnoreError();
    pool_->Disconnect();
  });
}

}  // namespace lockstep
