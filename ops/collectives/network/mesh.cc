#include "ops/collectives/network/mesh.h"

#include <algorithm>
#include <utility>

#include "core/status_macros.h"

namespace lockstep::ops {
namespace {

// To close a connection resets it, which can cost the peer what it has not
// read. So a rank gives the others this long to leave too.
constexpr std::chrono::milliseconds kLinger(500);
constexpr int kTicksPerTimeout = 16;

absl::Status ConnectionLost(int rank, int peer) {
  return Error(absl::StatusCode::kUnavailable,
               "rank %d was lost: its connection to rank %d broke", peer, rank);
}

}  // namespace

Mesh::Mesh(int rank, int size, std::chrono::milliseconds timeout)
    : rank_(rank),
      size_(size),
      timeout_(timeout),
      outgoing_(std::make_unique_for_overwrite<Parcel>()),
      endpoints_(size),
      last_pulses_(size, Clock::time_point::max()) {
  outgoing_->words = 0;
}

Mesh::~Mesh() {
  std::unique_lock lock(mutex_);
  Fail(Error(absl::StatusCode::kUnavailable, "rank %d has left its group",
             rank_));
  changed_.wait_for(lock, kLinger, [this] {
    return std::cmp_equal(peers_gone_, hearers_.size());
  });
  for (const int peer : peers_) links_[peer]->InterruptNotes();
}

absl::Status Mesh::Open(const std::string& address) {
  ASSIGN_OR_RETURN(links_, Link::Listen(address, rank_, size_, *outgoing_));
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    peers_.push_back(peer);
    endpoints_[peer] = links_[peer]->endpoint();
  }
  timekeeper_ =
      std::jthread([this](const std::stop_token& stop) { KeepTime(stop); });
  return absl::OkStatus();
}

absl::Status Mesh::Connect(const std::vector<std::string>& endpoints) {
  if (std::cmp_not_equal(endpoints.size(), size_)) {
    return Invalid("a group of %d has no use for %d endpoints", size_,
                   endpoints.size());
  }
  absl::Status status;
  for (const int peer : peers_) {
    if (failed_ || !status.ok()) break;
    awaited_ = peer;
    status = WithContext(
        links_[peer]->Connect(endpoints[peer]),
        absl::StrFormat("rank %d cannot connect to rank %d", rank_, peer));
  }
  awaited_ = kNobody;

  const std::lock_guard lock(mutex_);
  if (!status.ok()) Fail(status);
  RETURN_IF_ERROR(WithContext(overdue_, "cannot connect the ranks"));
  RETURN_IF_ERROR(Health());
  connected_ = true;
  for (const int peer : peers_) {
    last_pulses_[peer] = Clock::now();
    links_[peer]->AskForParcel();
    hearers_.emplace_back([this, peer] { Hear(peer); });
  }
  return absl::OkStatus();
}

void Mesh::Abort(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  Fail(reason);
}

absl::Status Mesh::Health() const {
  return failed_ ? failure_ : absl::OkStatus();
}

absl::Status Mesh::TimeOut(std::optional<int> suspect) {
  const std::lock_guard lock(mutex_);
  return Blame(suspect);
}

absl::Status Mesh::Round(int64_t purpose, int64_t bytes,
                         absl::FunctionRef<void(int, const Parcel&)> take) {
  outgoing_->purpose = purpose;
  const absl::Status exchanged = Exchange(bytes);
  awaited_ = kNobody;
  RETURN_IF_ERROR(exchanged);
  ++finished_rounds_;
  for (const int peer : peers_) {
    if (links_[peer]->incoming().purpose == purpose) continue;
    Abort(DisagreementWith(peer));
    return DisagreementWith(peer);
  }
  for (int from = 0; from < size_; ++from) {
    take(from, from == rank_ ? *outgoing_ : links_[from]->incoming());
  }
  for (const int peer : peers_) links_[peer]->AskForParcel();
  return absl::OkStatus();
}

absl::Status Mesh::Exchange(int64_t bytes) {
  RETURN_IF_ERROR(Health());
  for (const int peer : peers_) links_[peer]->SendParcel(bytes);
  for (const int peer : peers_) {
    awaited_ = peer;
    if (!links_[peer]->AwaitParcel() || !links_[peer]->AwaitSent()) {
      return ExplainBreak(peer);
    }
  }
  return absl::OkStatus();
}

absl::Status Mesh::ExplainBreak(int peer) {
  std::unique_lock lock(mutex_);
  // The thread that hears the peer may be about to learn the cause.
  changed_.wait_for(lock, kLinger, [this] { return failed_.load(); });
  Fail(ConnectionLost(rank_, peer));
  return overdue_.ok() ? failure_ : overdue_;
}

// Time is counted in ticks, so that none passes while the process is suspended.
void Mesh::KeepTime(const std::stop_token& stop) {
  const auto tick = std::clamp<Clock::duration>(
      Clock::duration(timeout_) / kTicksPerTimeout,
      std::chrono::milliseconds(1), std::chrono::milliseconds(500));
  std::optional<int64_t> open_round;  // At the last tick.
  Clock::duration waited = {};
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, stop, tick, [this] {
    return interrupted_;
  }) && !stop.stop_requested()) {
    if (connected_) {
      for (const int peer : peers_) links_[peer]->SendPulse();
    }
    const int awaited = awaited_;
    const int64_t round = connected_ ? finished_rounds_.load() : -1;
    const bool still_waits = awaited != kNobody && open_round == round;
    waited = still_waits ? waited + tick : Clock::duration();
    open_round = awaited == kNobody ? std::nullopt : std::optional(round);
    if (waited >= timeout_) overdue_ = Blame(awaited);
  }
}

void Mesh::Hear(int peer) {
  std::optional<Note> note;
  while ((note = links_[peer]->AwaitNote()) && !note->last) {
    const std::lock_guard lock(mutex_);
    last_pulses_[peer] = Clock::now();
  }
  const std::lock_guard lock(mutex_);
  ++peers_gone_;
  changed_.notify_all();
  if (!note) {
    Fail(ConnectionLost(rank_, peer));
    return;
  }
  Record(note->reason.data());
  // All ranks have reached a round that one has finished, so it is still good.
  if (note->finished_rounds <= finished_rounds_) Interrupt();
}

absl::Status Mesh::Blame(std::optional<int> suspect) {
  Clock::time_point oldest = Clock::now() - timeout_ / 2;
  for (const int peer : peers_) {
    if (last_pulses_[peer] >= oldest) continue;
    oldest = last_pulses_[peer];
    suspect = peer;
  }
  absl::Status reason = NoAnswerFrom(suspect);
  Fail(reason);
  return reason;
}

void Mesh::Record(std::string_view reason) {
  if (failed_) return;
  failure_ = absl::UnavailableError(std::string(reason));
  failed_ = true;
  changed_.notify_all();
}

void Mesh::Fail(const absl::Status& reason) {
  Record(std::string(reason.message()));
  if (connected_ && !std::exchange(said_last_note_, true)) {
    Note note = {.last = true, .finished_rounds = finished_rounds_};
    failure_.message().copy(note.reason.data(), note.reason.size() - 1);
    for (const int peer : peers_) links_[peer]->SendLastNote(note);
  }
  Interrupt();
}

void Mesh::Interrupt() {
  if (std::exchange(interrupted_, true)) return;
  for (const int peer : peers_) {
    if (connected_) {
      links_[peer]->InterruptParcels();
    } else {
      links_[peer]->InterruptConnecting();
    }
  }
}

}  // namespace lockstep::ops
