#include "services/cli/worker_command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/flags/flag.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/command_line.h"
#include "services/cli/launcher.h"
#include "services/cli/process/metrics_hub.h"
#include "services/cli/process/stop_signals.h"
#include "services/cli/process/stopwatch.h"
#include "services/cli/process/worker_process.h"
#include "services/cli/status_port.h"
#include "services/cli/worker_settings.h"
#include "worker/rpc/leader.h"
#include "worker/rpc/rank_group_member.h"
#include "worker/shard.h"

ABSL_FLAG(int, report_fd, 0,
          "Set by a parent: a pipe that is told of readiness and, in place of "
          "the log, of the error that ends this worker");
ABSL_FLAG(
    int, metrics_fd, 0,
    "Set by a parent: a socket on which it collects this worker's series");

namespace lockstep {
namespace {

enum class RankStage { kLoading, kServing, kLeaving };

// The threads that answer probes may outlive any local variable.
std::atomic<RankStage> rank_stage = RankStage::kLoading;

bool RankIsReady() { return rank_stage == RankStage::kServing; }

void MarkServing() {
  RankStage loading = RankStage::kLoading;
  rank_stage.compare_exchange_strong(loading, RankStage::kServing);
}

bool IsSupervised() { return absl::GetFlag(FLAGS_report_fd) != 0; }

// There a rank's address and progress would only distract from the router's.
bool IsUnderServe(const WorkerSettings& settings) {
  return IsSupervised() && settings.identity.local_ranks == 0;
}

void Report(std::string_view text) {
  if (!IsSupervised()) return;
  if (write(absl::GetFlag(FLAGS_report_fd), text.data(), text.size()) < 0) {
    LogError("%s; the report was: %s", ErrnoError("--report-fd").message(),
             text);
  }
}

// Under a parent an error is reported and ends the process here, before its
// peers can notice anything amiss and report the effect ahead of the cause.
absl::Status Conclude(absl::Status status) {
  rank_stage = RankStage::kLeaving;
  if (status.ok() || !IsSupervised()) return status;
  Report(std::string(status.message()));
  std::_Exit(EXIT_FAILURE);
}

// A parent merges the series of many, so these wait for all their labels.
absl::Status LocateModelAndJoinHub(WorkerSettings& settings) {
  RETURN_IF_ERROR(LocateWorkerModel(settings));
  const int hub_fd = absl::GetFlag(FLAGS_metrics_fd);
  return hub_fd == 0 ? absl::OkStatus()
                     : ReportToMetricsHub(hub_fd, RankIsReady);
}

absl::Status Lead(Leader& leader, WorkerSettings& settings) {
  const Stopwatch stopwatch;
  if (!IsUnderServe(settings)) LogInfo("listening on %s", leader.address());
  RETURN_IF_ERROR(LocateModelAndJoinHub(settings));
  RETURN_IF_ERROR(leader.Start(settings.engine));
  const StopAction stop([&leader] { leader.Stop(); });
  const DrainAction drain(settings.drain_timeout,
                          [&leader](const std::stop_token& give_up) {
                            rank_stage = RankStage::kLeaving;
                            leader.Drain(give_up);
                          });
  leader.WatchDrainRequests(DrainAndExit);
  MarkServing();
  if (!IsUnderServe(settings)) LogInfo("ready after %.2f s", stopwatch.Total());
  Report(kReadyReport);
  return leader.AwaitFailure();
}

absl::Status Follow(RankGroupMember& member, WorkerSettings& settings) {
  const WorkerIdentity& identity = settings.identity;
  RETURN_IF_ERROR(LocateModelAndJoinHub(settings));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Shard> shard,
      Shard::Load(settings.engine, identity.rank, identity.group_size));
  const Stopwatch stopwatch;
  if (!IsUnderServe(settings)) {
    LogInfo("waiting for the group at %s", identity.leader);
  }
  // The group needs this rank until rank 0 dismisses it, which ends this scope.
  const DrainAction drain(settings.drain_timeout + kDismissalMargin,
                          [&member](const std::stop_token& done) {
                            rank_stage = RankStage::kLeaving;
                            if (member.RequestDrain()) AwaitStopRequest(done);
                          });
  ASSIGN_OR_RETURN(ops::Communicator* const communicator, member.Join(*shard));
  MarkServing();
  LogInfo("joined the group in %.2f s", stopwatch.Total());
  RETURN_IF_ERROR(shard->Follow(*communicator));
  LogInfo("stopping with rank 0");
  return absl::OkStatus();
}

absl::Status RunRank(WorkerSettings settings) {
  const WorkerIdentity& identity = settings.identity;
  ASSIGN_OR_RETURN(const std::unique_ptr<StatusPort> status_port,
                   StatusPort::OpenFromFlags(RankIsReady));
  if (identity.rank == 0) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Leader> leader,
                     Leader::Listen(identity.listen, settings.group));
    return Conclude(Lead(*leader, settings));
  }
  const std::unique_ptr<RankGroupMember> member =
      RankGroupMember::Create(identity.leader, identity.rank, settings.group);
  return Conclude(Follow(*member, settings));
}

absl::Status RunRankOrLauncher() {
  ASSIGN_OR_RETURN(WorkerSettings settings, TakeWorkerSettings(IsSupervised()));
  RETURN_IF_ERROR(LabelWorker(settings));
  const WorkerIdentity& identity = settings.identity;
  if (IsGiven("group-from")) {
    LogInfo("this pod has rank %d of %d in replica %s%s", identity.rank,
            identity.group_size, identity.replica,
            identity.leader.empty() ? "" : ", led by " + identity.leader);
  }
  ExitOnStopSignals();
  if (identity.launches) return RunLauncher(std::move(settings));
  return RunRank(std::move(settings));
}

}  // namespace

absl::Status RunWorker() {
  if (IsSupervised()) {
    if (fcntl(absl::GetFlag(FLAGS_report_fd), F_SETFD, FD_CLOEXEC) != 0) {
      return ErrnoError("--report-fd");
    }
    // Started as /proc/self/exe, it would show in `top` as "exe".
    prctl(PR_SET_NAME, "lockstep");
  }
  return Conclude(RunRankOrLauncher());
}

}  // namespace lockstep
