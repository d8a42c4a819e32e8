#include "services/cli/process/supervisor.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// An abstract socket leaves no file behind, and a random name needs no search
// for a free port, which another process could win.
std::string NewSocketAddress() {
  std::random_device random;
  return absl::StrFormat("unix-abstract:lockstep-%08x%08x", random(), random());
}

bool HasEnded(const ChildWorker& rank) { return rank->ended(); }
bool HasError(const ChildWorker& rank) { return !rank->error().empty(); }
bool EndedSilently(const ChildWorker& rank) {
  return HasEnded(rank) && !HasError(rank);
}

bool HasFailed(const std::vector<ChildWorker>& ranks) {
  return std::ranges::any_of(ranks, HasEnded) ||
         std::ranges::any_of(ranks, HasError);
}

}  // namespace

absl::StatusOr<std::string> Supervisor::StartReplica(
    int ranks, const std::vector<std::string>& flags) {
  const Lock lock(mutex_);
  if (killed_) return absl::CancelledError();
  Replica replica{.size = ranks, .address = NewSocketAddress(), .flags = flags};
  RETURN_IF_ERROR(Launch(replica));
  replica.flags.emplace_back("--restarted");
  replicas_.push_back(std::move(replica));
  return replicas_.back().address;
}

absl::Status Supervisor::AwaitReady(Clock::time_point deadline) {
  Lock lock(mutex_);
  const auto is_ready = [](const Replica& replica) {
    return replica.ready_since.has_value();
  };
  while (!std::ranges::all_of(replicas_, is_ready)) {
    if (Clock::now() >= deadline) {
      return absl::DeadlineExceededError(
          "the workers did not load in time; raise --join-timeout");
    }
    RETURN_IF_ERROR(ReadReports(lock, deadline));
    for (size_t i = 0; i < replicas_.size(); ++i) {
      RETURN_IF_ERROR(EndIfFailed(lock, i));
    }
  }
  return absl::OkStatus();
}

absl::Status Supervisor::KeepRunning(const RestartPolicy& policy) {
  Lock lock(mutex_);
  while (!killed_) {
    Clock::time_point next = Clock::time_point::max();
    for (size_t i = 0; i < replicas_.size(); ++i) {
      const absl::Status failure = Tend(lock, i, policy);
      if (killed_) return absl::CancelledError();
      Replica& replica = replicas_[i];
      if (!failure.ok()) {
        std::optional<Clock::duration> served;
        if (replica.ready_since) served = Clock::now() - *replica.ready_since;
        replica.ready_since.reset();
        const Clock::duration pause = replica.backoff.NextPause(served);
        replica.due = Clock::now() + pause;
        LogError("%s; restarting replica %d of %s in %g s", failure.message(),
                 i, policy.model, std::chrono::duration<double>(pause).count());
        // While it was ending, news of the others may have been read.
        next = Clock::now();
      }
      next = std::min(next, replica.due);
    }
    RETURN_IF_ERROR(ReadReports(lock, next));
  }
  return absl::CancelledError();
}

void Supervisor::NoteAbsent(const std::string& address,
                            std::chrono::milliseconds patience) {
  const Lock lock(mutex_);
  for (Replica& replica : replicas_) {
    if (replica.address != address || !replica.running()) continue;
    if (!std::ranges::any_of(replica.ranks, &WorkerProcess::IsStopped)) {
      replica.stopped_since.reset();
    } else if (!replica.stopped_since) {
      replica.stopped_since = Clock::now();
    }
    const auto since =
        replica.ready_since ? replica.ready_since : replica.stopped_since;
    if (since && Clock::now() - *since > patience) {
      Condemn(replica, "was silent for too long (--worker-timeout)");
    }
  }
}

void Supervisor::KillAll() {
  const Lock lock(mutex_);
  killed_ = true;
  on_killed_.notify_all();
  for (const Replica& replica : replicas_) KillAndReap(replica.ranks);
}

absl::Status Supervisor::Launch(Replica& replica) {
  std::vector<ChildWorker> ranks;
  for (int rank = 0; rank < replica.size; ++rank) {
    ASSIGN_OR_RETURN(ChildWorker process,
                     WorkerProcess::Start({rank, replica.size, replica.address},
                                          replica.flags));
    ranks.push_back(std::move(process));
  }
  replica.ranks = std::move(ranks);
  replica.killed_because.clear();
  replica.stopped_since.reset();
  return absl::OkStatus();
}

// The end of rank 0 then takes the usual course.
void Supervisor::Condemn(Replica& replica, std::string reason) {
  if (HasFailed(replica.ranks) || !replica.killed_because.empty()) return;
  replica.killed_because = std::move(reason);
  replica.ranks.front()->Kill();
}

// Does what is due for one replica. After an error it does not run.
absl::Status Supervisor::Tend(Lock& lock, size_t index,
                              const RestartPolicy& policy) {
  RETURN_IF_ERROR(EndIfFailed(lock, index));
  Replica& replica = replicas_[index];
  if (replica.ready_since) {
    if (replica.due != Clock::time_point::max()) {
      LogInfo("replica %d of %s has restarted", index, policy.model);
      replica.due = Clock::time_point::max();
    }
    return absl::OkStatus();
  }
  if (Clock::now() < replica.due) return absl::OkStatus();
  if (replica.running()) {
    Condemn(replica, "did not load in time (--join-timeout)");
    replica.due = Clock::time_point::max();
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(policy.check());
  replica.due = Clock::now() + policy.load_timeout;
  return Launch(replica);
}

// Waits until some worker has news, or until `deadline`.
absl::Status Supervisor::ReadReports(Lock& lock, Clock::time_point deadline) {
  if (killed_) return absl::CancelledError();
  std::vector<WorkerProcess*> watched;
  for (const Replica& replica : replicas_) {
    for (const ChildWorker& rank : replica.ranks) {
      if (!rank->ended()) watched.push_back(rank.get());
    }
  }
  if (watched.empty()) {  // Then no worker's death would tell of KillAll().
    on_killed_.wait_until(lock, deadline, [this] { return killed_; });
    return absl::OkStatus();
  }
  absl::Status status =
      WorkerProcess::AwaitReports(watched, lock, deadline).status();
  if (killed_) return absl::CancelledError();
  for (Replica& replica : replicas_) {
    if (replica.running() && !replica.ready_since &&
        replica.ranks.front()->ready()) {
      replica.ready_since = Clock::now();
    }
  }
  return status;
}

// Ends the replica if one of its ranks has failed, and returns the cause: a
// rank that died without a word, else the first error.
absl::Status Supervisor::EndIfFailed(Lock& lock, size_t index) {
  if (killed_) return absl::CancelledError();
  Replica& replica = replicas_[index];
  const std::vector<ChildWorker>& ranks = replica.ranks;
  if (!HasFailed(ranks)) return absl::OkStatus();
  const auto first_to_report = std::ranges::find_if(ranks, HasError);
  const Clock::time_point deadline = Clock::now() + kEchoWindow;
  while (std::ranges::none_of(ranks, EndedSilently) &&
         !std::ranges::all_of(ranks, HasEnded) && Clock::now() < deadline) {
    RETURN_IF_ERROR(ReadReports(lock, deadline));
  }
  auto cause = std::ranges::find_if(ranks, EndedSilently);
  if (cause == ranks.end()) cause = first_to_report;
  if (!replica.killed_because.empty()) cause = ranks.begin();
  KillAndReap(ranks);

  std::string who = absl::StrCat("rank ", cause - ranks.begin());
  if (replicas_.size() > 1) absl::StrAppend(&who, " of replica ", index);
  const std::string what = replica.killed_because.empty()
                               ? (*cause)->DescribeFailure()
                               : replica.killed_because;
  replica.ranks.clear();
  return Error(absl::StatusCode::kUnavailable, "%s %s", who, what);
}

}  // namespace lockstep
