#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_QUARANTINE_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_QUARANTINE_H_

#include <set>
#include <vector>

#include "services/router/replicas/flight.h"

namespace lockstep::replicas {

// Tells a request that crashes workers from those that were merely there. One
// that loses replicas without making progress is a suspect, and runs only on
// trial: on a replica where all the others are making progress. There is one
// trial at a time, and only those that a request loses alone can convict it.
class Quarantine {
 public:
  // Whether its present attempt has got far enough to clear it.
  static bool HasProved(const Flight& flight);
  static bool IsSuspect(const Flight& flight);
  static bool IsConvicted(const Flight& flight);

  FlightList& suspects() { return suspects_; }  // Those that await a trial.
  bool in_session() const { return !on_trial_.empty(); }
  bool IsOnTrial(const Flight& flight) const {
    return on_trial_.contains(&flight);
  }

  // Puts the next suspects on trial, if one is due, and returns them.
  std::vector<Flight*> OpenTrial(Clock::time_point now);
  void Adjourn(Clock::time_point until) { next_trial_ = until; }

  void NoteToken(Flight& flight);
  void NoteLoss(Flight& flight, Clock::time_point now);
  // Its attempt is over, for whatever reason.
  void Dismiss(const Flight& flight) { on_trial_.erase(&flight); }

 private:
  FlightList suspects_;
  std::set<const Flight*> on_trial_;
  size_t trial_size_ = 0;
  Clock::time_point next_trial_;
};

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_QUARANTINE_H_
