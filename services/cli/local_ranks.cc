#include "services/cli/local_ranks.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "protos/rpc/listening_sockets.h"
#include "services/cli/cluster_flags.h"
#include "services/cli/flags.h"
#include "services/cli/metrics_hub.h"
#include "services/cli/status_port.h"
#include "services/cli/stop_signals.h"
#include "services/cli/worker_process.h"

namespace lockstep {
namespace {

// The ranks of one pod. Await() is for the thread that started them.
class LocalRanks {
 public:
  explicit LocalRanks(int first_rank) : first_rank_(first_rank) {}

  absl::Status Add(const std::vector<std::string>& flags) {
    ASSIGN_OR_RETURN(Child child, WorkerProcess::Start(flags));
    children_.push_back(std::move(child));
    return absl::OkStatus();
  }

  // Until all have exited with status 0, or one has failed.
  absl::Status Await() {
    Lock lock(mutex_);
    ReadReports(lock, std::nullopt,
                [this] { return Any(&WorkerProcess::ended); });
    const Child& first =
        *std::ranges::find_if(children_, &WorkerProcess::ended);
    // When one stops in order, the rest are about to. When one fails, that may
    // be the echo of another's death, which has a moment to show.
    const std::chrono::milliseconds patience =
        first->Succeeded() ? kDismissalMargin : kEchoWindow;
    ReadReports(lock, patience, [this] {
      return std::ranges::all_of(children_, &WorkerProcess::ended) ||
             Any(DiedSilently);
    });
    absl::Status outcome = stopped_ ? absl::OkStatus() : Outcome(first);
    KillAll();
    return outcome;
  }

  void Signal(int signal) {
    const Lock lock(mutex_);
    for (const Child& child : children_) child->Signal(signal);
  }

  void Stop() {
    constexpr std::chrono::seconds kTimeToDismiss{3};
    Lock lock(mutex_);
    stopped_ = true;
    if (first_rank_ == 0) {
      // It lets the ranks of other pods go in order.
      children_.front()->Signal(SIGINT);
      changed_.wait_for(lock, kTimeToDismiss,
                        [this] { return children_.front()->ended(); });
    }
    KillAll();
  }

 private:
  using Child = std::unique_ptr<WorkerProcess>;
  using Lock = std::unique_lock<std::mutex>;

  static bool Failed(const Child& child) {
    return child->ended() && !child->Succeeded();
  }
  static bool DiedSilently(const Child& child) {
    return Failed(child) && child->error().empty();
  }

  template <typename Predicate>
  bool Any(Predicate predicate) const {
    return std::ranges::any_of(children_, predicate);
  }

  void ReadReports(Lock& lock, std::optional<std::chrono::milliseconds> silence,
                   const std::function<bool()>& done) {
    while (!done()) {
      std::vector<pollfd> fds;
      fds.reserve(children_.size());
      for (const Child& child : children_) {
        fds.push_back(
            {.fd = child->ended() ? -1 : child->report_fd(), .events = POLLIN});
      }
      lock.unlock();
      const int news =
          poll(fds.data(), fds.size(),
               silence.has_value() ? static_cast<int>(silence->count()) : -1);
      lock.lock();
      if (news == 0) return;
      for (size_t i = 0; i < fds.size(); ++i) {
        if (fds[i].revents != 0) children_[i]->ReadReport();
      }
      changed_.notify_all();
    }
  }

  int RankOf(const Child& child) const {
    return first_rank_ + static_cast<int>(&child - children_.data());
  }

  absl::Status Blame(const Child& child) const {
    return Error(absl::StatusCode::kUnavailable, "rank %d %s", RankOf(child),
                 child->error().empty()
                     ? child->Reap()
                     : absl::StrFormat("failed: %s", child->error()));
  }

  absl::Status Outcome(const Child& first_to_end) const {
    const auto dead = std::ranges::find_if(children_, DiedSilently);
    if (dead != children_.end()) return Blame(*dead);
    if (Failed(first_to_end)) return Blame(first_to_end);
    const auto failed = std::ranges::find_if(children_, Failed);
    if (failed != children_.end()) return Blame(*failed);
    if (std::ranges::all_of(children_, &WorkerProcess::ended)) {
      return absl::OkStatus();
    }
    return Error(absl::StatusCode::kUnavailable,
                 "rank %d stopped, and the others did not follow",
                 RankOf(first_to_end));
  }

  void KillAll() {
    for (const Child& child : children_) child->Kill();
    for (const Child& child : children_) child->Reap();
  }

  const int first_rank_;
  std::mutex mutex_;  // Released only while waiting.
  std::condition_variable changed_;
  std::vector<Child> children_;
  bool stopped_ = false;
};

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
                                        int rank, const MetricsHub& hub,
                                        const FileDescriptor& tokens) {
  const WorkerIdentity& identity = settings.identity;
  std::vector<std::string> flags = {
      "--rank", absl::StrCat(rank), "--tp", absl::StrCat(identity.group_size),
      rank == 0 ? "--listen" : "--leader",
      rank == 0 ? identity.listen : identity.leader,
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

absl::Status RunLocalRanks(WorkerSettings settings) {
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
  LocalRanks ranks(first);
  for (int rank = first; rank < first + count; ++rank) {
    RETURN_IF_ERROR(ranks.Add(LocalRankFlags(settings, rank, *hub, tokens)));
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
