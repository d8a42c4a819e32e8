#include "services/cli/worker_settings.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "services/cli/cluster_flags.h"
#include "services/cli/flags.h"
#include "telemetry/exposition.h"
#include "worker/option_checks.h"

ABSL_FLAG(int, started_together, 0,
          "Set by `serve`: how many replicas are starting on this machine at "
          "once, and share its memory");
ABSL_FLAG(bool, restarted, false,
          "Set by `serve`: this replica starts again, beside those that run");

namespace lockstep {
namespace {

// For a rank whose machine holds `local_ranks` of its group, and nothing else.
absl::StatusOr<EngineOptions> OptionsInPod(const WorkerIdentity& identity) {
  const int local_ranks = identity.local_ranks;
  ASSIGN_OR_RETURN(
      EngineOptions options,
      EngineOptionsFromFlags(identity.rank % local_ranks, local_ranks));
  if (options.threads == 0) {
    options.threads = std::max(1, UsableCores() / local_ranks);
  }
  options.machines = identity.group_size / local_ranks;
  return options;
}

absl::StatusOr<EngineOptions> OptionsOfRank(const WorkerIdentity& identity) {
  if (identity.local_ranks > 0) return OptionsInPod(identity);
  ASSIGN_OR_RETURN(const std::vector<int> gpus, GpusFromFlags());
  // A worker that is started apart may name its own GPU alone.
  if (gpus.size() == 1) return EngineOptionsFromFlags();
  const int replicas =
      std::clamp(absl::GetFlag(FLAGS_started_together), 1, kMaxReplicas);
  int replica = 0;
  if (replicas > 1) {
    if (!absl::SimpleAtoi(identity.replica, &replica)) {
      return Invalid("with --started-together, --replica must be a number");
    }
    RETURN_IF_ERROR(CheckRange("replica", replica, 0, replicas - 1));
  }
  const int size = identity.group_size;
  return EngineOptionsFromFlags(replica * size + identity.rank,
                                replicas * size);
}

void LabelSeries(const WorkerSettings& settings) {
  const WorkerIdentity& identity = settings.identity;
  telemetry::Labels labels = {{"replica", identity.replica}};
  if (!identity.launches) labels["rank"] = absl::StrCat(identity.rank);
  if (!settings.engine.model_name.empty()) {
    labels["model"] = settings.engine.model_name;
  }
  telemetry::SetProcessLabels(std::move(labels));
}

}  // namespace

absl::StatusOr<WorkerSettings> TakeWorkerSettings(bool has_parent) {
  WorkerSettings settings;
  ASSIGN_OR_RETURN(settings.group, GroupOptionsFromFlags());
  ASSIGN_OR_RETURN(settings.identity,
                   WorkerIdentityFromFlags(settings.group.size, has_parent));
  settings.group.size = settings.identity.group_size;
  ASSIGN_OR_RETURN(settings.group.credentials, TakeClusterCredentials());
  ASSIGN_OR_RETURN(settings.engine, OptionsOfRank(settings.identity));
  settings.engine.started_together = absl::GetFlag(FLAGS_started_together);
  settings.engine.restarted = absl::GetFlag(FLAGS_restarted);
  ASSIGN_OR_RETURN(settings.drain_timeout, DrainTimeoutFromFlags());
  return settings;
}

std::vector<std::string> FlagsForChildWorkers() {
  std::vector<FlagUse> flags = {{"join-timeout"},
                                {"step-timeout"},
                                {"stream-interval"},
                                {"log-level"},
                                {"log-format"}};
  std::ranges::copy(EngineFlags(), std::back_inserter(flags));
  return GivenFlags(flags);
}

absl::Status LabelWorker(const WorkerSettings& settings) {
  LabelSeries(settings);
  if (settings.identity.launches) return absl::OkStatus();
  ASSIGN_OR_RETURN(const LogLevel level, LogLevelFromFlags());
  ASSIGN_OR_RETURN(const LogFormat format, LogFormatFromFlags());
  InitLogging(absl::StrCat("rank ", settings.identity.rank), level, format);
  return absl::OkStatus();
}

absl::Status LocateWorkerModel(WorkerSettings& settings) {
  RETURN_IF_ERROR(LocateModelFromFlags(settings.engine));
  LabelSeries(settings);
  return absl::OkStatus();
}

}  // namespace lockstep
