#include "services/cli/process/local_ranks.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "core/status_macros.h"
#include "services/cli/process/stop_signals.h"

namespace lockstep {
namespace {

bool EndedBadly(const ChildWorker& child) {
  return child->ended() && !child->Succeeded();
}

bool DiedSilently(const ChildWorker& child) {
  return EndedBadly(child) && child->error().empty();
}

}  // namespace

absl::Status LocalRanks::Add(const WorkerProcess::Place& place,
                             const std::vector<std::string>& flags) {
  ASSIGN_OR_RETURN(ChildWorker child, WorkerProcess::Start(place, flags));
  children_.push_back(std::move(child));
  return absl::OkStatus();
}

absl::Status LocalRanks::Await() {
  Lock lock(mutex_);
  RETURN_IF_ERROR(ReadReportsUntil(lock, std::nullopt, [this] {
    return std::ranges::any_of(children_, &WorkerProcess::ended);
  }));
  const ChildWorker& first =
      *std::ranges::find_if(children_, &WorkerProcess::ended);
  // When one stops in order, the rest are about to. When one fails, that may
  // be the echo of another's death, which has a moment to show.
  const std::chrono::milliseconds patience =
      first->Succeeded() ? kDismissalMargin : kEchoWindow;
  RETURN_IF_ERROR(ReadReportsUntil(lock, patience, [this] {
    return std::ranges::all_of(children_, &WorkerProcess::ended) ||
           std::ranges::any_of(children_, DiedSilently);
  }));
  absl::Status outcome = stopped_ ? absl::OkStatus() : Outcome(first);
  KillAndReap(children_);
  return outcome;
}

void LocalRanks::Signal(int signal) {
  const Lock lock(mutex_);
  for (const ChildWorker& child : children_) child->Signal(signal);
}

void LocalRanks::Stop() {
  constexpr std::chrono::seconds kTimeToDismiss{3};
  Lock lock(mutex_);
  stopped_ = true;
  if (first_rank_ == 0) {
    // It lets the ranks of other pods go in order.
    children_.front()->Signal(SIGINT);
    changed_.wait_for(lock, kTimeToDismiss,
                      [this] { return children_.front()->ended(); });
  }
  KillAndReap(children_);
}

// It gives up once no rank has had news for `silence`.
absl::Status LocalRanks::ReadReportsUntil(
    Lock& lock, std::optional<std::chrono::milliseconds> silence,
    const std::function<bool()>& done) {
  using Clock = std::chrono::steady_clock;
  while (!done()) {
    std::vector<WorkerProcess*> running;
    for (const ChildWorker& child : children_) {
      if (!child->ended()) running.push_back(child.get());
    }
    const Clock::time_point deadline =
        silence ? Clock::now() + *silence : Clock::time_point::max();
    ASSIGN_OR_RETURN(const bool had_news,
                     WorkerProcess::AwaitReports(running, lock, deadline));
    if (!had_news && Clock::now() >= deadline) break;
    changed_.notify_all();
  }
  return absl::OkStatus();
}

int LocalRanks::RankOf(const ChildWorker& child) const {
  return first_rank_ + static_cast<int>(&child - children_.data());
}

absl::Status LocalRanks::Blame(const ChildWorker& child) const {
  return Error(absl::StatusCode::kUnavailable, "rank %d %s", RankOf(child),
               child->DescribeFailure());
}

absl::Status LocalRanks::Outcome(const ChildWorker& first_to_end) const {
  const auto dead = std::ranges::find_if(children_, DiedSilently);
  if (dead != children_.end()) return Blame(*dead);
  if (EndedBadly(first_to_end)) return Blame(first_to_end);
  const auto failed = std::ranges::find_if(children_, EndedBadly);
  if (failed != children_.end()) return Blame(*failed);
  if (std::ranges::all_of(children_, &WorkerProcess::ended)) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kUnavailable,
               "rank %d stopped, and the others did not follow",
               RankOf(first_to_end));
}

}  // namespace lockstep
