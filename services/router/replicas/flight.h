#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_FLIGHT_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_FLIGHT_H_

#include <chrono>
#include <cstdint>
#include <limits>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"

namespace lockstep::replicas {

using Clock = std::chrono::steady_clock;
using SessionId = uint64_t;

class Flight;
struct Member;
using FlightList = std::list<Flight*>;

// What a request's past says of whether it crashes workers.
struct CrashRecord {
  int losses = 0;  // Of replicas on which it had not proved itself, in a row.
  int lone_trials_lost = 0;
  size_t largest_trial = std::numeric_limits<size_t>::max();
};

// A client's request, over all its attempts. It stands in one list at a time:
// that of a replica, or one of those in which requests wait.
class Flight {
 public:
  using Key = std::pair<SessionId, RequestId>;

  Flight(Key key, EngineRequest request)
      : key(std::move(key)), request(std::move(request)) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() { LeaveList(); }

  void MoveToBackOf(FlightList& list) {
    LeaveList();
    list_ = &list;
    place_ = list.insert(list.end(), this);
  }

  // Whether a replica had accepted it before.
  bool is_replay() const { return request.moved || !request.generated.empty(); }

  const Key key;
  EngineRequest request;  // As the next attempt would send it.
  uint64_t batch = 0;     // Equal for those that were submitted together.

  Member* member = nullptr;  // Null while it waits.
  RequestId attempt = 0;     // Its id at `member`.
  int attempt_tokens = 0;

  // The numbers of the members that were too full for it, and the last answer.
  std::vector<uint64_t> refused_by;
  absl::Status refusal;

  CrashRecord record;
  Clock::time_point waiting_since;
  std::optional<Clock::time_point> last_token;
  std::optional<Clock::time_point> paused_since;  // From a move to a token.

 private:
  void LeaveList() {
    if (list_ != nullptr) list_->erase(place_);
  }

  FlightList* list_ = nullptr;
  FlightList::iterator place_;
};

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_FLIGHT_H_
