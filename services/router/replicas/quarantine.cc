#include "services/router/replicas/quarantine.h"

#include <algorithm>

namespace lockstep::replicas {
namespace {

// More than one: a request that crashes a decode step gets a token from the
// prefill of each replay.
constexpr int kTokensOfProof = 4;
constexpr int kLossesOfASuspect = 2;
constexpr int kLoneTrialsToConvict = 3;

// Two kills can make suspects of a whole queue, which would take minutes to try
// singly. So a trial takes this fraction of them, and if it is lost, their next
// takes this fraction of it.
constexpr size_t kTrialDivisor = 8;

// After a lost trial, unless a replica comes up sooner. Without it a suspect
// would bring down one replica after another before any had restarted.
constexpr std::chrono::seconds kRecess{5};

}  // namespace

bool Quarantine::HasProved(const Flight& flight) {
  return flight.attempt_tokens >= kTokensOfProof;
}

bool Quarantine::IsSuspect(const Flight& flight) {
  return flight.record.losses >= kLossesOfASuspect;
}

bool Quarantine::IsConvicted(const Flight& flight) {
  return flight.record.lone_trials_lost >= kLoneTrialsToConvict;
}

std::vector<Flight*> Quarantine::OpenTrial(Clock::time_point now) {
  std::vector<Flight*> accused;
  if (in_session() || now < next_trial_) return accused;
  size_t room = std::max<size_t>(suspects_.size() / kTrialDivisor, 1);
  for (Flight* flight : suspects_) {
    room = std::min(room, flight->record.largest_trial);
    if (accused.size() >= room) break;
    accused.push_back(flight);
  }
  on_trial_.insert(accused.begin(), accused.end());
  trial_size_ = accused.size();
  return accused;
}

void Quarantine::NoteToken(Flight& flight) {
  if (flight.record.losses == 0 || !HasProved(flight)) return;
  flight.record = {};
  Dismiss(flight);
}

void Quarantine::NoteLoss(Flight& flight, Clock::time_point now) {
  if (HasProved(flight)) return;
  ++flight.record.losses;
  if (!IsOnTrial(flight)) return;
  if (trial_size_ == 1) ++flight.record.lone_trials_lost;
  flight.record.largest_trial =
      std::max<size_t>(trial_size_ / kTrialDivisor, 1);
  Adjourn(now + kRecess);
}

}  // namespace lockstep::replicas
