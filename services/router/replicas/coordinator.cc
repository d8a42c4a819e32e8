#include "services/router/replicas/coordinator.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/router/replicas/routing.h"

namespace lockstep::replicas {
namespace {

// How long a replay waits before it tries full replicas again.
constexpr std::chrono::milliseconds kFullPause{250};
// How long draining replicas still get requests once none is live. In an
// upgrade no other will come to this pool, and the router needs a moment to
// turn to the next.
constexpr std::chrono::milliseconds kLastCall{250};

double InSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// For a loop that moves or ends the flights.
std::vector<Flight*> CopyOf(const FlightList& list) {
  return {list.begin(), list.end()};
}

// Those at the front of `queue` that came together and were refused alike.
std::vector<Flight*> FrontBatch(const FlightList& queue) {
  const Flight& first = *queue.front();
  return {queue.begin(), std::ranges::find_if(queue, [&](const Flight* other) {
            return other->batch != first.batch ||
                   other->refused_by != first.refused_by;
          })};
}

}  // namespace

Coordinator::Coordinator(const std::string& model, const PoolOptions& options,
                         Emit emit)
    : failover_timeout_(options.failover_timeout),
      max_held_(options.max_held),
      emit_(std::move(emit)),
      metrics_(model) {}

void Coordinator::Add(const RemoteEngine& engine, EngineSession& session) {
  CHECK(Find(engine) == nullptr);
  if (closed_) return;
  members_.push_back(
      {.engine = &engine, .session = &session, .number = ++last_number_});
  NoteMembersChanged();
}

void Coordinator::Remove(const RemoteEngine& engine) {
  Member* const member = Find(engine);
  if (member == nullptr) return;
  MoveOff(*member, /*even_proved=*/true, "has left");
  members_.remove_if([&](const Member& other) { return &other == member; });
  NoteMembersChanged();
}

void Coordinator::SetState(const RemoteEngine& engine, ReplicaState state) {
  Member* const member = Find(engine);
  if (member == nullptr || member->state == state) return;
  const ReplicaState before = std::exchange(member->state, state);
  const bool went_down = IsUp(before) && !IsUp(state);
  // One that drained and then left with nothing open is no loss.
  if (went_down &&
      (before == ReplicaState::kLive || !member->flights.empty())) {
    Lose(*member);
  }
  if (went_down) member->prefixes.Clear();
  if (member->live() && !IsUp(before)) NoteArrival();
  NoteMembersChanged();
}

void Coordinator::Receive(std::vector<EngineOutput> outputs) {
  for (EngineOutput& output : outputs) {
    const auto found = attempts_.find(output.id);
    if (found == attempts_.end()) continue;
    Flight& flight = *found->second;
    if (output.status.ok()) {
      TakeToken(flight, std::move(output));
    } else if (absl::IsResourceExhausted(output.status) &&
               flight.attempt_tokens == 0) {
      TakeRefusal(flight, output.status);
    } else {
      Fail(flight, std::move(output.status));
    }
  }
}

void Coordinator::Submit(SessionId session, RequestBatch requests) {
  const uint64_t batch = ++last_number_;
  for (auto& [id, request] : requests) {
    const Flight::Key key(session, id);
    const auto [entry, is_new] =
        flights_.try_emplace(key, key, std::move(request));
    CHECK(is_new);
    entry->second.batch = batch;
    entry->second.waiting_since = now_;
    Enqueue(entry->second);
  }
  if (closed_) Close();
}

void Coordinator::Cancel(const Flight::Key& key) {
  const auto entry = flights_.find(key);
  if (entry == flights_.end()) return;
  Withdraw(entry->second);
  flights_.erase(entry);
}

void Coordinator::CancelAll(SessionId session) {
  auto entry = flights_.lower_bound({session, 0});
  while (entry != flights_.end() && entry->first.first == session) {
    Withdraw(entry->second);
    entry = flights_.erase(entry);
  }
}

void Coordinator::Close() {
  closed_ = true;
  while (!flights_.empty()) {
    Flight& flight = flights_.begin()->second;
    Withdraw(flight);
    Fail(flight, absl::UnavailableError("the model is no longer served here"));
  }
  members_.clear();
  NoteMembersChanged();
}

void Coordinator::Settle() {
  if (!outage_since_) {
    for (Member& member : members_) {
      if (member.state == ReplicaState::kDraining) {
        MoveOff(member, /*even_proved=*/true, "is draining");
      }
    }
  }
  if (now_ >= retry_deferred_) {
    for (Flight* flight : CopyOf(deferred_)) Enqueue(*flight);
  }
  if (held_requests() > 0) {
    StartTrial(OpenMembers());
    const std::vector<Member*> open = OpenMembers();
    Dispatch(replays_, open);
    Dispatch(arrivals_, open);
    RefuseExcess();
    if (failover_timeout_.count() == 0) Expire();
  }
  metrics_.held.Set(held_requests());
}

void Coordinator::Expire() {
  if (!outage_since_ || now_ - *outage_since_ < failover_timeout_) return;
  // Clients see this, so it leaves the cluster's addresses out.
  const absl::Status timeout =
      Error(absl::StatusCode::kUnavailable,
            "no replica of the model has been available for %g s "
            "(--failover-timeout); try again",
            InSeconds(failover_timeout_));
  for (const FlightList* queue :
       {&replays_, &arrivals_, &deferred_, &quarantine_.suspects()}) {
    for (Flight* flight : CopyOf(*queue)) {
      if (now_ - flight->waiting_since < failover_timeout_) continue;
      metrics_.timeouts.Add();
      LogLine(LogLevel::kWarning, "failed: no replica came in time",
              flight->request.log_id);
      Fail(*flight, timeout);
    }
  }
}

int Coordinator::CountMembers(ReplicaState state) const {
  return static_cast<int>(std::ranges::count(members_, state, &Member::state));
}

EngineLoad Coordinator::load() const {
  EngineLoad sum;
  for (const Member& member : members_) {
    if (IsUp(member.state)) sum.Add(member.engine->load());
  }
  return sum;
}

Member* Coordinator::Find(const RemoteEngine& engine) {
  const auto found = std::ranges::find(members_, &engine, &Member::engine);
  return found == members_.end() ? nullptr : &*found;
}

void Coordinator::NoteMembersChanged() {
  if (std::ranges::any_of(members_, &Member::live)) {
    outage_since_.reset();
  } else if (!outage_since_) {
    outage_since_ = now_;
  }
  const int live = CountMembers(ReplicaState::kLive);
  const int draining = CountMembers(ReplicaState::kDraining);
  metrics_.live.Set(live);
  metrics_.draining.Set(draining);
  metrics_.down.Set(static_cast<int>(members_.size()) - live - draining);
}

// A lost replica may come back at another address, and so as another member.
void Coordinator::NoteArrival() {
  quarantine_.Adjourn(now_);
  if (members_missing_ == 0) return;
  --members_missing_;
  metrics_.restarts.Add();
}

void Coordinator::Lose(Member& member) {
  metrics_.losses.Add();
  ++members_missing_;
  for (Flight* flight : CopyOf(member.flights)) {
    quarantine_.NoteLoss(*flight, now_);
    Withdraw(*flight);
    if (Quarantine::IsConvicted(*flight)) {
      const absl::Status verdict =
          Error(absl::StatusCode::kInternal,
                "this request seems to crash workers: %d in a row were lost "
                "while they ran it; do not send it again",
                flight->record.losses);
      metrics_.convictions.Add();
      LogLine(LogLevel::kError, std::string(verdict.message()),
              flight->request.log_id);
      Fail(*flight, verdict);
      continue;
    }
    metrics_.moved_by_loss.Add();
    NoteMove(*flight, member.engine->address() + " was lost");
    Enqueue(*flight);
  }
}

void Coordinator::MoveOff(Member& member, bool even_proved, const char* why) {
  for (Flight* flight : CopyOf(member.flights)) {
    if (!even_proved && Quarantine::HasProved(*flight)) continue;
    Withdraw(*flight);
    metrics_.moved_by_drain.Add();
    NoteMove(*flight, member.engine->address() + " " + why);
    Enqueue(*flight);
  }
}

void Coordinator::NoteMove(Flight& flight, const std::string& why) {
  flight.request.moved = true;
  flight.refused_by.clear();
  flight.waiting_since = now_;
  if (!flight.paused_since) {
    flight.paused_since = flight.last_token.value_or(now_);
  }
  LogLine(LogLevel::kInfo,
          absl::StrFormat("moving after %d tokens: the replica at %s",
                          flight.request.generated.size(), why),
          flight.request.log_id);
}

void Coordinator::TakeToken(Flight& flight, EngineOutput output) {
  if (flight.paused_since) {
    const double pause = InSeconds(now_ - *flight.paused_since);
    flight.paused_since.reset();
    metrics_.pause.Observe(pause);
    LogLine(LogLevel::kInfo,
            absl::StrFormat("resumed at %s after a pause of %.3f s",
                            flight.member->engine->address(), pause),
            flight.request.log_id);
  }
  const Flight::Key key = flight.key;
  if (output.ends_request()) {
    EndAttempt(flight);
    flights_.erase(key);
  } else {
    flight.last_token = now_;
    flight.request.Advance(output.token);
    ++flight.attempt_tokens;
    quarantine_.NoteToken(flight);
  }
  output.id = key.second;
  emit_(key.first, std::move(output));
}

void Coordinator::TakeRefusal(Flight& flight, const absl::Status& refusal) {
  if (quarantine_.IsOnTrial(flight)) {
    quarantine_.Adjourn(now_ + kFullPause);
  } else {
    flight.refused_by.push_back(flight.member->number);
    flight.refusal = refusal;
  }
  EndAttempt(flight);
  Enqueue(flight);
}

// Those that may be sent requests now.
std::vector<Member*> Coordinator::OpenMembers() {
  const bool in_last_call = outage_since_ && now_ - *outage_since_ < kLastCall;
  std::vector<Member*> open;
  for (Member& member : members_) {
    const bool holds_trial =
        quarantine_.in_session() && &member == trial_member_;
    if ((in_last_call ? IsUp(member.state) : member.live()) && !holds_trial) {
      open.push_back(&member);
    }
  }
  return open;
}

// On the replica where a crash would disturb the fewest.
void Coordinator::StartTrial(std::span<Member* const> open) {
  if (open.empty()) return;
  const std::vector<Flight*> accused = quarantine_.OpenTrial(now_);
  if (accused.empty()) return;
  Member& member = **std::ranges::min_element(
      open, {}, [](const Member* one) { return one->flights.size(); });
  trial_member_ = &member;
  MoveOff(member, /*even_proved=*/false, "is needed to try another request");
  for (const Flight* flight : accused) {
    LogLine(LogLevel::kWarning,
            absl::StrFormat("%d replicas in a row were lost with it, so it is "
                            "tried apart at %s",
                            flight->record.losses, member.engine->address()),
            flight->request.log_id);
  }
  Send(accused, member);
}

void Coordinator::Dispatch(FlightList& queue, std::span<Member* const> open) {
  while (!open.empty() && !queue.empty()) {
    const std::vector<Flight*> batch = FrontBatch(queue);
    std::vector<Member*> untried(open.begin(), open.end());
    std::erase_if(untried, [&](const Member* member) {
      return std::ranges::count(batch.front()->refused_by, member->number) > 0;
    });
    if (untried.empty()) {
      for (Flight* flight : batch) TurnAway(*flight);
      continue;
    }
    const auto shares = Route(batch, untried);
    for (size_t i = 0; i < shares.size(); ++i) Send(shares[i], *untried[i]);
  }
}

// All replicas are too full for it.
void Coordinator::TurnAway(Flight& flight) {
  if (!flight.is_replay()) {
    Fail(flight, flight.refusal);
    return;
  }
  if (deferred_.empty()) retry_deferred_ = now_ + kFullPause;
  flight.refused_by.clear();
  flight.MoveToBackOf(deferred_);
}

void Coordinator::Send(std::span<Flight* const> flights, Member& member) {
  if (flights.empty()) return;
  RequestBatch batch;
  batch.reserve(flights.size());
  for (Flight* flight : flights) {
    flight->member = &member;
    flight->attempt = ++last_number_;
    flight->attempt_tokens = 0;
    flight->MoveToBackOf(member.flights);
    attempts_.emplace(flight->attempt, flight);
    batch.emplace_back(flight->attempt, flight->request);
  }
  member.session->SubmitAll(std::move(batch));
}

void Coordinator::RefuseExcess() {
  while (arrivals_.size() > max_held_) {
    Fail(*arrivals_.back(),
         Error(absl::StatusCode::kUnavailable,
               "no replica of the model is available, and %d requests wait "
               "for one already; try again later",
               max_held_));
  }
}

void Coordinator::EndAttempt(Flight& flight) {
  if (std::exchange(flight.member, nullptr) == nullptr) return;
  attempts_.erase(flight.attempt);
  quarantine_.Dismiss(flight);
}

// Ends an attempt that its replica may still be working on.
void Coordinator::Withdraw(Flight& flight) {
  if (flight.member != nullptr) flight.member->session->Cancel(flight.attempt);
  EndAttempt(flight);
}

void Coordinator::Enqueue(Flight& flight) {
  if (Quarantine::IsSuspect(flight)) {
    flight.MoveToBackOf(quarantine_.suspects());
  } else {
    flight.MoveToBackOf(flight.is_replay() ? replays_ : arrivals_);
  }
}

void Coordinator::Fail(Flight& flight, absl::Status status) {
  const Flight::Key key = flight.key;
  EndAttempt(flight);
  flights_.erase(key);
  emit_(key.first, {.id = key.second, .status = std::move(status)});
}

}  // namespace lockstep::replicas
