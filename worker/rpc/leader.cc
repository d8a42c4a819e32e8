#include "worker/rpc/leader.h"

#include <chrono>
#include <ctime>
#include <tuple>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "protos/rpc/address.h"
#include "worker/local_engine.h"
#include "worker/rpc/step_watchdog.h"
#include "worker/shard.h"

namespace lockstep {
namespace {

// A rank that is told to stop leaves at once, unless it is frozen.
constexpr std::chrono::seconds kDepartureTimeout{1};

// A wait for a peer ends at the step timeout too, with an error that names the
// rank. This lets that one come first.
constexpr std::chrono::seconds kPeerErrorHeadStart{2};

// On its way to the client, a message wakes about ten threads. On CPUs they
// take the cores, and the caches, of those that compute.
constexpr std::chrono::milliseconds kStreamIntervalOnCpus{50};

StepWatchdog::Look LookAtProcess(int64_t turns) {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return {.turns = turns,
          .cpu_time = std::chrono::seconds(used.tv_sec) +
                      std::chrono::nanoseconds(used.tv_nsec),
          .time = StallTimer::Clock::now()};
}

}  // namespace

Leader::Leader(const GroupOptions& group)
    : options_(group),
      service_(WorkerService::Create(group.credentials)),
      group_(RankGroupService::Create(
          group, [this](const absl::Status& loss) { Fail(loss); })) {}

Leader::~Leader() {
  if (server_ != nullptr) Stop();
  if (!stuck_) return;
  // The engine's thread cannot be joined, and uses the group's communicator.
  std::ignore = engine_.release();
  std::ignore = group_.release();
}

absl::StatusOr<std::unique_ptr<Leader>> Leader::Listen(
    const std::string& address, const GroupOptions& group) {
  std::unique_ptr<Leader> leader(new Leader(group));
  const rpc::ClusterCredentials& cluster = group.credentials;
  const rpc::ServerOptions options{
      .address = address,
      .services = {&leader->service_->grpc_service(),
                   &leader->group_->grpc_service()},
      // gRPC would inflate a stranger's request before its token is checked.
      .inflate_requests = cluster.tokens.empty(),
      .cluster = cluster};
  ASSIGN_OR_RETURN(leader->server_, rpc::Server::Start(options));
  if (!rpc::IsLocalAddress(address) && cluster.tokens.empty() &&
      cluster.authority.empty()) {
    LogWarning(
        "%s is open to the network with no cluster token; see "
        "--cluster-token-file",
        leader->address());
  }
  return leader;
}

absl::Status Leader::Start(const EngineOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Shard> shard,
                   Shard::Load(options, /*rank=*/0, options_.size));
  ASSIGN_OR_RETURN(ops::Communicator* const communicator, group_->Form(*shard));
  computes_on_cpu_ = shard->info().device == "cpu";
  const std::lock_guard lock(mutex_);
  engine_ =
      StartLocalEngine(std::move(shard), *communicator,
                       [this](const absl::Status& failure) { Fail(failure); });
  service_->Open(*engine_, options_.stream_interval.value_or(
                               computes_on_cpu_ ? kStreamIntervalOnCpus
                                                : std::chrono::milliseconds()));
  server_->SetServing(!leaving_);
  return absl::OkStatus();
}

absl::Status Leader::AwaitFailure() {
  if (AwaitStuckEngine()) {
    stuck_ = true;
    Fail(Error(
        absl::StatusCode::kDeadlineExceeded,
        "the engine is stuck: no step has ended for %g s; see --step-timeout",
        std::chrono::duration<double>(options_.step_timeout).count()));
  }
  TurnUnready();
  return failures_.TakeAll().front();
}

void Leader::Drain(const std::stop_token& stop) {
  TurnUnready();
  service_->Drain(stop);
}

void Leader::WatchDrainRequests(std::function<void()> watcher) {
  group_->WatchDrainRequests(std::move(watcher));
}

void Leader::Stop() {
  std::call_once(stopped_, [this] {
    TurnUnready();
    service_->Close();
    group_->Dismiss();
    if (!stuck_) {
      std::unique_lock lock(mutex_);
      std::unique_ptr<Engine> engine = std::move(engine_);
      lock.unlock();
      engine.reset();
      // A rank whose lifeline broke first would take this for a failure.
      group_->AwaitDeparture(kDepartureTimeout);
    }
    server_->Shutdown();
  });
}

// The routers need not wait for this process to end.
void Leader::Fail(const absl::Status& failure) {
  failures_.Push(failure);
  service_->HangUp();
}

void Leader::TurnUnready() {
  const std::lock_guard lock(mutex_);
  leaving_ = true;
  server_->SetServing(false);
}

bool Leader::AwaitStuckEngine() {
  std::chrono::milliseconds limit = options_.step_timeout;
  if (options_.size > 1) limit += kPeerErrorHeadStart;
  StepWatchdog watchdog(limit, computes_on_cpu_, LookAtProcess(0));
  while (!failures_.Await(StallTimer::kInterval)) {
    const std::optional<int64_t> turns = Turns();
    if (turns && watchdog.IsStuck(LookAtProcess(*turns))) return true;
  }
  return false;
}

// None once the engine has been stopped.
std::optional<int64_t> Leader::Turns() {
  const std::lock_guard lock(mutex_);
  if (engine_ == nullptr) return std::nullopt;
  return engine_->load().turns;
}

}  // namespace lockstep
