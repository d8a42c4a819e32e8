#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_LOCAL_HOST_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_LOCAL_HOST_H_

#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/hub/hub.h"
#include "services/cli/hosting/model_roots.h"
#include "services/cli/hosting/worker_plan.h"
#include "services/front/front_state.h"
#include "services/router/model_host.h"

namespace lockstep {

// The host of `lockstep serve`, which runs each model's workers as children of
// this process, and restarts those that fail. Thread-safe.
class LocalHost final : public ModelHost {
 public:
  // A model from the command line. It may be loaded again, wherever it lies.
  struct StartupModel {
    std::string given;  // As --model spells it.
    ModelLocation location;
    std::string name;  // What it is served as.
  };

  // `state` must outlive it.
  LocalHost(FrontState& state, WorkerPlan defaults, ModelRoots roots,
            int max_models);
  ~LocalHost() override;

  // Loads them in turn, then serves all at once, so that a server that is ready
  // knows every name. Until then, Load() and Close() are Unavailable.
  absl::Status Start(std::vector<StartupModel> models);

  // Ends all models, and refuses new ones. Idempotent.
  void Shutdown();

  absl::StatusOr<Loaded> Load(const LoadRequest& request,
                              const std::stop_token& stop) override;
  absl::StatusOr<bool> Close(const std::string& name) override;
  absl::StatusOr<std::vector<DiscoveredModel>> Discover(
      const std::string& path, const std::stop_token& stop) override;

 private:
  struct Hosted;
  using HostedPtr = std::shared_ptr<Hosted>;
  using Lock = std::unique_lock<std::mutex>;

  struct Located {
    ModelLocation model;
    bool by_name = false;  // The request's `path` was a model's name.
  };

  absl::StatusOr<Located> Locate(const LoadRequest& request);
  absl::StatusOr<std::string> ChooseName(Lock& lock, const Located& located,
                                         const LoadRequest& request,
                                         const std::stop_token& stop);
  absl::StatusOr<HostedPtr> AwaitHolder(Lock& lock, const std::string& name,
                                        const std::stop_token& stop);
  absl::StatusOr<HostedPtr> Launch(Lock& lock, const ModelLocation& model,
                                   const LoadRequest& request,
                                   const std::stop_token& stop);
  static absl::Status Serve(Hosted& model);
  void End(Lock& lock, const HostedPtr& model);

  // These run on the model's own thread.
  void Supervise(const HostedPtr& model);
  absl::Status CheckFiles(const Hosted& model) const;
  absl::Status Attach(Hosted& model);

  FrontState& state_;
  const WorkerPlan defaults_;
  const ModelRoots roots_;
  const int max_models_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<StartupModel> startup_models_;
  std::map<std::string, HostedPtr> hosted_;  // Loading and ending ones too.
  bool stopping_ = false;                    // Once set, nothing more loads.
  std::vector<std::future<void>> threads_;   // Last, so it is joined first.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_LOCAL_HOST_H_
