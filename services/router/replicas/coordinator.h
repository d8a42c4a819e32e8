#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_COORDINATOR_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_COORDINATOR_H_

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/engine.h"
#include "services/router/replicas/flight.h"
#include "services/router/replicas/member.h"
#include "services/router/replicas/pool_metrics.h"
#include "services/router/replicas/pool_options.h"
#include "services/router/replicas/quarantine.h"

namespace lockstep::replicas {

// Decides where each of a pool's requests runs, and when it moves, waits or
// fails. A state machine with no thread, lock or clock: tell it the time, then
// what happened, and then call Settle().
class Coordinator {
 public:
  // Takes an output for a client. It must not call the coordinator.
  using Emit = std::function<void(SessionId, EngineOutput)>;

  Coordinator(const std::string& model, const PoolOptions& options, Emit emit);

  void SetTime(Clock::time_point now) { now_ = now; }

  // Both must stay until Remove(). The outputs of `session` go to Receive().
  void Add(const RemoteEngine& engine, EngineSession& session);
  void Remove(const RemoteEngine& engine);
  void SetState(const RemoteEngine& engine, ReplicaState state);
  // A lost replica is down before its errors come, which makes them stale.
  void Receive(std::vector<EngineOutput> outputs);

  void Submit(SessionId session, RequestBatch requests);
  void Cancel(const Flight::Key& key);
  void CancelAll(SessionId session);

  // Ends all requests, later ones too, and forgets the members.
  void Close();

  // Sends off the requests that can go now.
  void Settle();
  // Fails those that have waited too long. While any is held, call this and
  // Settle() several times a second.
  void Expire();

  int open_requests() const { return static_cast<int>(flights_.size()); }
  int held_requests() const {
    return static_cast<int>(flights_.size() - attempts_.size());
  }
  int CountMembers(ReplicaState state) const;
  EngineLoad load() const;

 private:
  Member* Find(const RemoteEngine& engine);
  void NoteMembersChanged();
  void NoteArrival();
  void Lose(Member& member);
  void MoveOff(Member& member, bool even_proved, const char* why);
  void NoteMove(Flight& flight, const std::string& why);

  void TakeToken(Flight& flight, EngineOutput output);
  void TakeRefusal(Flight& flight, const absl::Status& refusal);

  std::vector<Member*> OpenMembers();
  void StartTrial(std::span<Member* const> open);
  void Dispatch(FlightList& queue, std::span<Member* const> open);
  void TurnAway(Flight& flight);
  void Send(std::span<Flight* const> flights, Member& member);
  void RefuseExcess();

  void EndAttempt(Flight& flight);
  void Withdraw(Flight& flight);
  void Enqueue(Flight& flight);
  void Fail(Flight& flight, absl::Status status);

  const std::chrono::milliseconds failover_timeout_;
  const size_t max_held_;
  const Emit emit_;
  PoolMetrics metrics_;
  Clock::time_point now_;
  bool closed_ = false;
  uint64_t last_number_ = 0;  // Of a member, a batch or an attempt.

  std::list<Member> members_;
  int members_missing_ = 0;                        // Lost and not made up for.
  std::optional<Clock::time_point> outage_since_;  // Set while none is live.

  FlightList replays_;
  FlightList arrivals_;
  FlightList deferred_;  // Replays for which all replicas were too full.
  Clock::time_point retry_deferred_;
  Quarantine quarantine_;
  const Member* trial_member_ = nullptr;  // While a trial is in session.

  // After the lists, which a flight leaves when it is destroyed.
  std::map<Flight::Key, Flight> flights_;
  // Outputs with any other id are stale.
  std::unordered_map<RequestId, Flight*> attempts_;
};

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_COORDINATOR_H_
