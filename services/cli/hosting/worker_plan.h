#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_WORKER_PLAN_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_WORKER_PLAN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/cli/process/supervisor.h"
#include "services/router/replicas/fleet.h"
#include "worker/engine_options.h"
#include "worker/rpc/group_options.h"

namespace lockstep {

// The workers that `serve` runs for one model. Of `engine`, only the model,
// device, threads, context and max_running may differ from `flags`.
struct WorkerPlan {
  EngineOptions engine;
  GroupOptions group;
  FleetOptions fleet;  // It names no workers.
  int replicas = 1;
  std::vector<std::string> flags;  // For every worker, each as --name=VALUE.
};

// Returns the address of each replica, once all serve.
absl::StatusOr<std::vector<std::string>> StartWorkers(const WorkerPlan& plan,
                                                      Supervisor& supervisor);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_WORKER_PLAN_H_
