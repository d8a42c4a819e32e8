#ifndef LOCKSTEP_SERVICES_CLI_WORKER_SETTINGS_H_
#define LOCKSTEP_SERVICES_CLI_WORKER_SETTINGS_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/cli/worker_identity.h"
#include "worker/engine_options.h"
#include "worker/rpc/group_options.h"

namespace lockstep {

// All that the flags and the environment tell a `lockstep worker`, checked.
struct WorkerSettings {
  WorkerIdentity identity;
  GroupOptions group;
  EngineOptions engine;  // It names no model until LocateWorkerModel().
  std::chrono::milliseconds drain_timeout{};
};

// `has_parent` is as for WorkerIdentityFromFlags(). Call it before any thread
// starts, since it takes the cluster's token out of the environment.
absl::StatusOr<WorkerSettings> TakeWorkerSettings(bool has_parent);

// Of the flags that this process was given, those that mean the same to any
// worker that it starts.
std::vector<std::string> FlagsForChildWorkers();

// Names this process in its log lines and series.
absl::Status LabelWorker(const WorkerSettings& settings);

// Finds or downloads --model, and adds its name to the series' labels.
absl::Status LocateWorkerModel(WorkerSettings& settings);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_WORKER_SETTINGS_H_
