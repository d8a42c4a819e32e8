#include "services/cli/worker_command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/flags.h"
#include "services/cli/stop_signals.h"
#include "services/cli/stopwatch.h"
#include "services/cli/worker_process.h"
#include "worker/option_checks.h"
#include "worker/rpc/leader.h"
#include "worker/rpc/rank_group.h"
#include "worker/shard.h"

ABSL_FLAG(int, rank, 0, "This process's rank, below --tp (default: 0)");
ABSL_FLAG(std::string, listen, "",
          "For rank 0: the address that routers and the other ranks call; port "
          "0 picks a free one");
ABSL_FLAG(std::string, leader, "", "For other ranks: the address of rank 0");
ABSL_FLAG(int, report_fd, 0,
          "Set by `serve`: a pipe that is told of readiness and, in place of "
          "the log, of the error that ends this worker");
ABSL_FLAG(int, replica, 0,
          "Set by `serve`: which replica this rank is in, which picks its GPU");
ABSL_FLAG(int, started_together, 0,
          "Set by `serve`: how many replicas are starting on this machine at "
          "once, and share its memory");

namespace lockstep {
namespace {

bool IsSupervised() { return absl::GetFlag(FLAGS_report_fd) != 0; }

void Report(std::string_view text) {
  if (!IsSupervised()) return;
  if (write(absl::GetFlag(FLAGS_report_fd), text.data(), text.size()) < 0) {
    LogError("%s; the report was: %s", ErrnoError("--report-fd").message(),
             text);
  }
}

// Under `serve` an error is reported and ends the process here, before its
// peers can notice anything amiss and report the effect ahead of the cause.
absl::Status Conclude(absl::Status status) {
  if (status.ok() || !IsSupervised()) return status;
  Report(std::string(status.message()));
  std::_Exit(EXIT_FAILURE);
}

absl::Status CheckRole(int rank, int size) {
  if (rank < 0 || rank >= size) {
    return Invalid("--rank is %d; with --tp %d it must be from 0 to %d", rank,
                   size, size - 1);
  }
  const bool listens = !absl::GetFlag(FLAGS_listen).empty();
  const bool follows = !absl::GetFlag(FLAGS_leader).empty();
  if (rank == 0 && (!listens || follows)) {
    return Invalid("rank 0 needs --listen HOST:PORT, and takes no --leader");
  }
  if (rank > 0 && (!follows || listens)) {
    return Invalid("rank %d needs --leader HOST:PORT, and takes no --listen",
                   rank);
  }
  return follows ? CheckPeerAddress("leader", absl::GetFlag(FLAGS_leader))
                 : absl::OkStatus();
}

absl::StatusOr<EngineOptions> OptionsOfRank(int rank, int size) {
  ASSIGN_OR_RETURN(const std::vector<int> gpus, GpusFromFlags());
  // A worker that is started apart may name its own GPU alone.
  if (gpus.size() == 1) return EngineOptionsFromFlags();
  const int replicas =
      std::clamp(absl::GetFlag(FLAGS_started_together), 1, kMaxReplicas);
  const int replica = absl::GetFlag(FLAGS_replica);
  RETURN_IF_ERROR(CheckRange("replica", replica, 0, replicas - 1));
  return EngineOptionsFromFlags(replica * size + rank, replicas * size);
}

absl::Status Lead(Leader& leader, EngineOptions options) {
  const Stopwatch stopwatch;
  // Under `serve` the address would only distract from the router's.
  if (!IsSupervised()) LogInfo("listening on %s", leader.address());
  RETURN_IF_ERROR(LocateModelFromFlags(options));
  RETURN_IF_ERROR(leader.Start(options));
  const StopAction stop([&leader] { leader.Stop(); });
  if (!IsSupervised()) LogInfo("ready after %.2f s", stopwatch.Total());
  Report(kReadyReport);
  return leader.AwaitFailure();
}

absl::Status Follow(RankGroupMember& member, int rank,
                    const GroupOptions& group, EngineOptions options) {
  RETURN_IF_ERROR(LocateModelFromFlags(options));
  ASSIGN_OR_RETURN(const std::unique_ptr<Shard> shard,
                   Shard::Load(options, rank, group.size));
  const Stopwatch stopwatch;
  if (!IsSupervised()) {
    LogInfo("waiting for the group at %s", absl::GetFlag(FLAGS_leader));
  }
  ASSIGN_OR_RETURN(ops::Communicator* const communicator, member.Join(*shard));
  LogInfo("joined the group in %.2f s", stopwatch.Total());
  RETURN_IF_ERROR(shard->Follow(*communicator));
  LogInfo("stopping with rank 0");
  return absl::OkStatus();
}

absl::Status RunRank() {
  const int rank = absl::GetFlag(FLAGS_rank);
  ASSIGN_OR_RETURN(const GroupOptions group, GroupOptionsFromFlags());
  RETURN_IF_ERROR(CheckRole(rank, group.size));
  ASSIGN_OR_RETURN(EngineOptions options, OptionsOfRank(rank, group.size));
  options.started_together = absl::GetFlag(FLAGS_started_together);
  ASSIGN_OR_RETURN(const LogLevel level, LogLevelFromFlags());
  InitLogging(absl::StrCat("rank ", rank), level);
  ExitOnStopSignals();

  if (rank == 0) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Leader> leader,
                     Leader::Listen(absl::GetFlag(FLAGS_listen), group));
    return Conclude(Lead(*leader, std::move(options)));
  }
  const std::unique_ptr<RankGroupMember> member =
      RankGroupMember::Create(absl::GetFlag(FLAGS_leader), rank, group);
  return Conclude(Follow(*member, rank, group, std::move(options)));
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
  return Conclude(RunRank());
}

}  // namespace lockstep
