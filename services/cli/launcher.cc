#include "services/cli/launcher.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "protos/rpc/listening_sockets.h"
#include "services/cli/cluster_flags.h"
#include "services/cli/command_line.h"
#include "services/cli/process/local_ranks.h"
#include "services/cli/process/metrics_hub.h"
#include "services/cli/process/stop_signals.h"
#include "services/cli/status_port.h"

namespace lockstep {
namespace {

// The followers start with rank 0, so they must know its port before it does.
absl::Status SettleAddresses(WorkerIdentity& identity) {
  std::string& listen = identity.listen;
  if (listen.empty()) return absl::OkStatus();
  if (!rpc::IsUnixSocket(listen) && listen.ends_with(":0")) {
    ASSIGN_OR_RETURN(const rpc::ListeningSockets trial,
                     rpc::ListeningSockets::Open(listen, {}));
    listen = absl::StrFormat("%s:%d", rpc::HostOf(listen), trial.port);
  }
  if (!identity.leader.empty()) return absl::OkStatus();
  identity.leader = rpc::IsWildcardAddress(listen)
                        ? "127.0.0.1" + listen.substr(listen.rfind(':'))
                        : listen;
  return absl::OkStatus();
}

// A file in memory that children inherit. Anyone can read a command line, and
// the source of the tokens may be a pipe, which can be read only once.
absl::StatusOr<FileDescriptor> ShareTokens(
    const std::vector<std::string>& tokens) {
  if (tokens.empty()) return FileDescriptor();
  const std::string text = absl::StrJoin(tokens, "\n");
  FileDescriptor file(memfd_create("lockstep-cluster-token", 0));
  if (!file.valid() ||
      write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    return ErrnoError("cannot pass the cluster's token on");
  }
  return file;
}

// Where a flag comes twice, the last counts.
std::vector<std::string> LocalRankFlags(const WorkerSettings& settings,
                                        const MetricsHub& hub,
                                        const FileDescriptor& tokens) {
  const WorkerIdentity& identity = settings.identity;
  std::vector<std::string> flags = {
      absl::StrCat("--local-ranks=", identity.local_ranks),
      "--replica=" + identity.replica,
      // The folder, so that none asks the hub.
      "--model=" + settings.engine.model_folder.native(),
      "--model-name=" + settings.engine.model_name, hub.worker_flag()};
  constexpr auto kForPods =
      std::to_array<FlagUse>({{"drain-timeout"}, {"transport"}});
  for (const std::vector<std::string>& given :
       {FlagsForChildWorkers(), GivenFlags(kForPods),
        GivenFlags(ClusterFlags())}) {
    flags.insert(flags.end(), given.begin(), given.end());
  }
  if (tokens.valid()) {
    flags.push_back(
        absl::StrCat("--cluster-token-file=/proc/self/fd/", tokens.get()));
  }
  return flags;
}

}  // namespace

absl::Status RunLauncher(WorkerSettings settings) {
  const int first = settings.identity.rank;
  const int count = settings.identity.local_ranks;
  std::atomic<bool> draining = false;
  ASSIGN_OR_RETURN(const std::unique_ptr<MetricsHub> hub, MetricsHub::Open());
  const auto is_ready = [&] { return !draining && hub->CountReady() == count; };
  ASSIGN_OR_RETURN(const std::unique_ptr<StatusPort> status_port,
                   StatusPort::OpenFromFlags(is_ready));
  RETURN_IF_ERROR(LocateWorkerModel(settings));
  RETURN_IF_ERROR(SettleAddresses(settings.identity));
  ASSIGN_OR_RETURN(const FileDescriptor tokens,
                   ShareTokens(settings.group.credentials.tokens));

  LogInfo("starting ranks %d to %d of --tp %d", first, first + count - 1,
          settings.group.size);
  const std::vector<std::string> flags = LocalRankFlags(settings, *hub, tokens);
  LocalRanks ranks(first);
  for (int rank = first; rank < first + count; ++rank) {
    const std::string& address =
        rank == 0 ? settings.identity.listen : settings.identity.leader;
    RETURN_IF_ERROR(
        ranks.Add({rank, settings.identity.group_size, address}, flags));
  }
  const StopAction stop([&ranks] { ranks.Stop(); });
  const DrainAction drain(settings.drain_timeout + kDismissalMargin,
                          [&](const std::stop_token& done) {
                            draining = true;
                            ranks.Signal(SIGTERM);
                            AwaitStopRequest(done);
                          });
  absl::Status outcome = ranks.Await();
  // A process that is stopping reports no error.
  if (draining && !outcome.ok()) LogWarning("%s", outcome.message());
  return outcome;
}

}  // namespace lockstep
