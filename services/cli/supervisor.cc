#include "services/cli/supervisor.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <limits>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// A rank's error may be only the echo of a peer's death, and get here first.
// That death has this long to show.
constexpr std::chrono::milliseconds kEchoWindow{200};

// An abstract socket leaves no file behind, and a random name needs no search
// for a free port, which another process could win.
std::string NewSocketAddress() {
  std::random_device random;
  return absl::StrFormat("unix-abstract:lockstep-%08x%08x", random(), random());
}

int PollTimeout(std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      deadline - std::chrono::steady_clock::now());
  return static_cast<int>(
      std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

using Rank = std::unique_ptr<WorkerProcess>;

bool HasEnded(const Rank& rank) { return rank->ended(); }
bool HasError(const Rank& rank) { return !rank->error().empty(); }
bool EndedSilently(const Rank& rank) {
  return HasEnded(rank) && !HasError(rank);
}

void KillAndReap(const std::vector<Rank>& ranks) {
  for (const Rank& rank : ranks) rank->Kill();
  for (const Rank& rank : ranks) rank->Reap();
}

}  // namespace

absl::StatusOr<std::string> Supervisor::StartReplica(
    int ranks, const std::vector<std::string>& flags) {
  const Lock lock(mutex_);
  if (killed_) return absl::CancelledError();
  std::string address = NewSocketAddress();
  Replica replica;
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<std::string> words = {"--rank",
                                      absl::StrCat(rank),
                                      "--tp",
                                      absl::StrCat(ranks),
                                      rank == 0 ? "--listen" : "--leader",
                                      address};
    words.insert(words.end(), flags.begin(), flags.end());
    ASSIGN_OR_RETURN(Rank process, WorkerProcess::Start(words));
    replica.ranks.push_back(std::move(process));
  }
  replicas_.push_back(std::move(replica));
  return address;
}

absl::Status Supervisor::AwaitReady(Clock::time_point deadline) {
  Lock lock(mutex_);
  const auto is_ready = [](const Replica& replica) {
    return replica.ranks.front()->ready();
  };
  while (!std::ranges::all_of(replicas_, is_ready)) {
    if (Clock::now() >= deadline) {
      return absl::DeadlineExceededError(
          "the workers did not load in time; raise --join-timeout");
    }
    RETURN_IF_ERROR(ReadReports(lock, deadline));
    RETURN_IF_ERROR(EndFailedReplica(lock));
  }
  return absl::OkStatus();
}

absl::Status Supervisor::AwaitEnd(const std::string& model) {
  Lock lock(mutex_);
  while (true) {
    absl::Status failure = EndFailedReplica(lock);
    if (failure.ok()) {
      RETURN_IF_ERROR(ReadReports(lock, Clock::time_point::max()));
      continue;
    }
    const auto alive = std::ranges::count(replicas_, true, &Replica::alive);
    if (alive == 0 || killed_) return failure;
    LogError("%s; serving on with %d of %d replicas of %s", failure.message(),
             alive, replicas_.size(), model);
  }
}

void Supervisor::KillAll() {
  const Lock lock(mutex_);
  killed_ = true;
  for (const Replica& replica : replicas_) KillAndReap(replica.ranks);
}

// Waits until some worker has news, or until `deadline`.
absl::Status Supervisor::ReadReports(Lock& lock, Clock::time_point deadline) {
  if (killed_) return absl::CancelledError();
  std::vector<WorkerProcess*> watched;
  std::vector<pollfd> fds;
  for (const Replica& replica : replicas_) {
    for (const Rank& rank : replica.ranks) {
      if (rank->ended()) continue;
      watched.push_back(rank.get());
      fds.push_back({.fd = rank->report_fd(), .events = POLLIN});
    }
  }
  lock.unlock();
  const bool failed =
      poll(fds.data(), fds.size(), PollTimeout(deadline)) < 0 && errno != EINTR;
  absl::Status status =
      failed ? ErrnoError("cannot watch the workers") : absl::OkStatus();
  lock.lock();
  if (killed_) return absl::CancelledError();
  for (size_t i = 0; i < fds.size(); ++i) {
    if (fds[i].revents != 0) watched[i]->ReadReport();
  }
  return status;
}

// OK if no live replica has a rank that failed.
absl::Status Supervisor::EndFailedReplica(Lock& lock) {
  for (size_t i = 0; i < replicas_.size(); ++i) {
    const Replica& replica = replicas_[i];
    if (replica.alive && (std::ranges::any_of(replica.ranks, HasEnded) ||
                          std::ranges::any_of(replica.ranks, HasError))) {
      return EndReplica(lock, i);
    }
  }
  return absl::OkStatus();
}

// Returns the cause: a rank that died without a word, else the first error.
absl::Status Supervisor::EndReplica(Lock& lock, size_t index) {
  if (killed_) return absl::CancelledError();
  const std::vector<Rank>& ranks = replicas_[index].ranks;
  const auto first_to_report = std::ranges::find_if(ranks, HasError);
  const Clock::time_point deadline = Clock::now() + kEchoWindow;
  while (std::ranges::none_of(ranks, EndedSilently) &&
         !std::ranges::all_of(ranks, HasEnded) && Clock::now() < deadline) {
    RETURN_IF_ERROR(ReadReports(lock, deadline));
  }
  auto cause = std::ranges::find_if(ranks, EndedSilently);
  if (cause == ranks.end()) cause = first_to_report;
  KillAndReap(ranks);
  replicas_[index].alive = false;

  std::string who = absl::StrCat("rank ", cause - ranks.begin());
  if (replicas_.size() > 1) absl::StrAppend(&who, " of replica ", index);
  if (HasError(*cause)) {
    return Error(absl::StatusCode::kUnavailable, "%s failed: %s", who,
                 (*cause)->error());
  }
  return Error(absl::StatusCode::kUnavailable, "%s %s", who, (*cause)->Reap());
}

}  // namespace lockstep
