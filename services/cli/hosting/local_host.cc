#include "services/cli/hosting/local_host.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/hosting/attached_model.h"
#include "services/cli/hosting/load_request.h"
#include "services/cli/hosting/model_name.h"
#include "services/cli/process/supervisor.h"

namespace lockstep {
namespace {

// The workers have said that they are ready, so this passes only if one has
// died.
constexpr std::chrono::seconds kConnectTimeout{10};
// The router may take this long to find a replica that has restarted.
constexpr std::chrono::milliseconds kReconnectTime{2000};

enum class Stage : uint8_t { kLoading, kLoaded, kServing, kEnding, kGone };

}  // namespace

// The host's lock guards `stage`, `attached` and `cause`.
struct LocalHost::Hosted {
  Hosted(WorkerPlan plan, bool confined)
      : plan(std::move(plan)), confined(confined) {}

  const std::string& name() const { return plan.engine.model_name; }

  const WorkerPlan plan;
  const bool confined;  // To the model roots.
  Supervisor supervisor;
  Stage stage = Stage::kLoading;
  std::unique_ptr<AttachedModel> attached;  // Set once, on reaching kLoaded.
  absl::Status cause = absl::CancelledError("the load was cancelled");
};

LocalHost::LocalHost(FrontState& state, WorkerPlan defaults, ModelRoots roots,
                     int max_models)
    : state_(state),
      defaults_(std::move(defaults)),
      roots_(std::move(roots)),
      max_models_(max_models) {}

LocalHost::~LocalHost() { Shutdown(); }

absl::Status LocalHost::Start(std::vector<StartupModel> models) {
  Lock lock(mutex_);
  startup_models_ = std::move(models);
  std::vector<HostedPtr> loaded;
  for (const StartupModel& model : startup_models_) {
    auto hosted = Launch(lock, {model.name, model.location.folder}, {}, {});
    if (startup_models_.size() > 1) hosted = WithContext(hosted, model.name);
    RETURN_IF_ERROR(hosted.status());
    loaded.push_back(*std::move(hosted));
  }
  for (const HostedPtr& model : loaded) {
    RETURN_IF_ERROR(WithContext(Serve(*model), model->name()));
  }
  return absl::OkStatus();
}

void LocalHost::Shutdown() {
  Lock lock(mutex_);
  stopping_ = true;
  while (!hosted_.empty()) {
    const HostedPtr model = hosted_.begin()->second;  // It outlives its entry.
    End(lock, model);
  }
}

absl::StatusOr<ModelHost::Loaded> LocalHost::Load(const LoadRequest& request,
                                                  const std::stop_token& stop) {
  RETURN_IF_ERROR(CheckLoadRequest(request));
  RETURN_IF_ERROR(state_.admission.CheckNotClosed());
  RETURN_IF_ERROR(state_.models.List().status());  // Has Start() finished?
  ASSIGN_OR_RETURN(const Located located, Locate(request));

  Lock lock(mutex_);
  ModelLocation model = located.model;
  ASSIGN_OR_RETURN(model.name, ChooseName(lock, located, request, stop));
  ASSIGN_OR_RETURN(const HostedPtr holder, AwaitHolder(lock, model.name, stop));
  if (holder != nullptr) {
    const EngineOptions& started = holder->plan.engine;
    const std::string mismatch =
        started.model_folder == model.folder
            ? DescribeMismatch(request, holder->attached->info(), started)
            : "another folder's files";
    if (mismatch.empty()) return Loaded{.name = model.name};
    return Error(absl::StatusCode::kAlreadyExists,
                 R"("%s" is served with %s; close it, or give another `name`)",
                 model.name, mismatch);
  }

  LogInfo("loading %s from %s", model.name, model.folder.native());
  const absl::StatusOr<HostedPtr> hosted = Launch(lock, model, request, stop);
  absl::Status status = hosted.ok() ? Serve(**hosted) : hosted.status();
  changed_.notify_all();
  if (!status.ok()) {
    LogWarning("%s was not loaded: %s", model.name, status.message());
    return status;
  }
  LogInfo("serving %s", model.name);
  return Loaded{.name = model.name, .started = true};
}

absl::StatusOr<bool> LocalHost::Close(const std::string& name) {
  Lock lock(mutex_);
  ASSIGN_OR_RETURN(const auto served, state_.models.Find(name));
  const HostedPtr model = hosted_.at(served->Info().name);
  End(lock, model);
  LogInfo("closed %s", model->name());
  return true;
}

absl::StatusOr<std::vector<DiscoveredModel>> LocalHost::Discover(
    const std::string& path, const std::stop_token& stop) {
  return roots_.Discover(path, stop);
}

// A name comes before a folder that is spelled the same.
absl::StatusOr<LocalHost::Located> LocalHost::Locate(
    const LoadRequest& request) {
  Lock lock(mutex_);
  std::string path = request.path;
  if (path.empty()) {
    ASSIGN_OR_RETURN(const auto served, state_.models.Find(""));
    path = served->Info().name;
  }
  const auto hosted = hosted_.find(path);
  if (hosted != hosted_.end()) {
    return Located{.model = {path, hosted->second->plan.engine.model_folder},
                   .by_name = true};
  }
  for (const StartupModel& model : startup_models_) {
    if (path == model.name) {
      return Located{.model = {path, model.location.folder}, .by_name = true};
    }
  }
  for (const StartupModel& model : startup_models_) {
    if (path == model.given || path == model.location.folder.native()) {
      return Located{.model = model.location};
    }
  }
  lock.unlock();  // The disk may be slow.
  ASSIGN_OR_RETURN(ModelLocation model, roots_.Locate(path));
  return Located{.model = std::move(model)};
}

// A request that gives only a folder means a model that is served from it, if
// there is one: the one that has the folder's name, or else the first by name.
absl::StatusOr<std::string> LocalHost::ChooseName(Lock& lock,
                                                  const Located& located,
                                                  const LoadRequest& request,
                                                  const std::stop_token& stop) {
  const ModelLocation& model = located.model;
  if (!request.name.empty()) return request.name;
  if (located.by_name) return model.name;

  std::string served;
  const bool settled = changed_.wait(lock, stop, [&] {
    bool changing = false;
    for (const auto& [name, hosted] : hosted_) {
      if (hosted->plan.engine.model_folder != model.folder) continue;
      if (hosted->stage != Stage::kServing) {
        changing = true;
      } else if (served.empty() || name == model.name) {
        served = name;
      }
    }
    return !served.empty() || !changing;
  });
  if (!settled) return absl::CancelledError();
  if (!served.empty()) return served;
  if (model.name.empty()) return Invalid("give this folder a `name`");
  RETURN_IF_ERROR(WithContext(CheckModelName(model.name),
                              "the folder's name will not do; give a `name`"));
  return model.name;
}

// The model that is served as `name`, or null. It waits for one that is loading
// or ending.
absl::StatusOr<LocalHost::HostedPtr> LocalHost::AwaitHolder(
    Lock& lock, const std::string& name, const std::stop_token& stop) {
  HostedPtr holder;
  const bool settled = changed_.wait(lock, stop, [&] {
    const auto found = hosted_.find(name);
    holder = found == hosted_.end() ? nullptr : found->second;
    return holder == nullptr || holder->stage == Stage::kServing;
  });
  if (!settled || stop.stop_requested()) return absl::CancelledError();
  return holder;
}

// Starts a model whose name is free, and waits until it has loaded. After an
// error none of its workers is left.
absl::StatusOr<LocalHost::HostedPtr> LocalHost::Launch(
    Lock& lock, const ModelLocation& model, const LoadRequest& request,
    const std::stop_token& stop) {
  if (stopping_) return absl::UnavailableError("the server is stopping");
  if (std::ssize(hosted_) >= max_models_) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the server is at its limit of %d models (--max-models); "
                 "close one first",
                 max_models_);
  }
  WorkerPlan plan = defaults_;
  plan.engine = WithLoadOptions(std::move(plan.engine), request);
  plan.engine.model_name = model.name;
  plan.engine.model_folder = model.folder;
  const bool confined =
      std::ranges::none_of(startup_models_, [&model](const auto& startup) {
        return startup.location.folder == model.folder;
      });
  auto hosted = std::make_shared<Hosted>(std::move(plan), confined);

  std::erase_if(threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  });
  // Workers die with the thread that started them, so that cannot be a call's.
  // It holds the model weakly, since a future keeps what its task captured.
  threads_.push_back(
      std::async(std::launch::async, [this, weak = std::weak_ptr(hosted)] {
        if (const HostedPtr strong = weak.lock()) Supervise(strong);
      }));
  hosted_.emplace(model.name, hosted);

  changed_.wait(lock, stop, [&] { return hosted->stage != Stage::kLoading; });
  if (hosted->stage == Stage::kLoaded && !stop.stop_requested()) return hosted;
  End(lock, hosted);
  return hosted->cause;
}

absl::Status LocalHost::Serve(Hosted& model) {
  if (model.stage != Stage::kLoaded) return model.cause;
  RETURN_IF_ERROR(model.attached->Serve());
  model.stage = Stage::kServing;
  return absl::OkStatus();
}

// Returns once its calls have ended, its workers are reaped and its name is
// free. Several threads may be ending one model.
void LocalHost::End(Lock& lock, const HostedPtr& model) {
  if (model->stage == Stage::kGone) return;
  model->stage = Stage::kEnding;
  lock.unlock();
  if (model->attached != nullptr) model->attached->Detach();
  model->supervisor.KillAll();
  lock.lock();
  if (model->stage != Stage::kGone) hosted_.erase(model->name());
  model->stage = Stage::kGone;
  changed_.notify_all();
}

void LocalHost::Supervise(const HostedPtr& model) {
  absl::Status cause = Attach(*model);
  if (cause.ok()) {
    cause = model->supervisor.KeepRunning(
        {.model = model->name(),
         .load_timeout = model->plan.group.join_timeout,
         .check = [&] { return CheckFiles(*model); }});
  }

  Lock lock(mutex_);
  if (model->stage >= Stage::kEnding) return;  // It was asked to end.
  if (model->stage == Stage::kServing) {
    LogError("%s is no longer served: %s", model->name(), cause.message());
  }
  // Unavailable would invite a client to try the same again.
  model->cause = absl::IsUnavailable(cause)
                     ? absl::FailedPreconditionError(cause.message())
                     : cause;
  End(lock, model);
}

absl::Status LocalHost::CheckFiles(const Hosted& model) const {
  return model.confined ? roots_.CheckFiles(model.plan.engine.model_folder)
                        : absl::OkStatus();
}

absl::Status LocalHost::Attach(Hosted& model) {
  RETURN_IF_ERROR(CheckFiles(model));
  FleetOptions fleet = model.plan.fleet;
  ASSIGN_OR_RETURN(fleet.workers, StartWorkers(model.plan, model.supervisor));
  fleet.on_absent = [&model](const std::string& address) {
    model.supervisor.NoteAbsent(
        address,
        std::max(model.plan.fleet.link.worker_timeout, kReconnectTime));
  };
  ASSIGN_OR_RETURN(
      std::unique_ptr<AttachedModel> attached,
      AttachedModel::Connect(state_, std::move(fleet),
                             std::chrono::steady_clock::now() + kConnectTimeout,
                             kConnectTimeout));
  const Lock lock(mutex_);
  if (model.stage != Stage::kLoading) return absl::CancelledError();
  model.attached = std::move(attached);
  model.stage = Stage::kLoaded;
  changed_.notify_all();
  return absl::OkStatus();
}

}  // namespace lockstep
