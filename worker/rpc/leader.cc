#include "worker/rpc/leader.h"

#include <chrono>
#include <utility>

#include "core/status_macros.h"
#include "worker/local_engine.h"
#include "worker/shard.h"

namespace lockstep {
namespace {

// A rank that is told to stop leaves at once, unless it is frozen.
constexpr std::chrono::seconds kDepartureTimeout{1};

}  // namespace

Leader::Leader(const GroupOptions& group)
    : size_(group.size),
      group_(RankGroupService::Create(
          group, [this](const absl::Status& loss) { failures_.Push(loss); })),
      service_(WorkerService::Create()) {}

Leader::~Leader() {
  if (server_ != nullptr) Stop();
}

absl::StatusOr<std::unique_ptr<Leader>> Leader::Listen(
    const std::string& address, const GroupOptions& group) {
  std::unique_ptr<Leader> leader(new Leader(group));
  const rpc::ServerOptions options{
      .address = address,
      .services = {&leader->service_->grpc_service(),
                   &leader->group_->grpc_service()}};
  ASSIGN_OR_RETURN(leader->server_, rpc::Server::Start(options));
  return leader;
}

absl::Status Leader::Start(const EngineOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Shard> shard,
                   Shard::Load(options, /*rank=*/0, size_));
  ASSIGN_OR_RETURN(ops::Communicator* const communicator, group_->Form(*shard));
  engine_ = StartLocalEngine(
      std::move(shard), *communicator,
      [this](const absl::Status& failure) { failures_.Push(failure); });
  service_->Open(*engine_);
  server_->SetServing(true);
  return absl::OkStatus();
}

absl::Status Leader::AwaitFailure() { return failures_.TakeAll().front(); }

void Leader::Stop() {
  std::call_once(stopped_, [this] {
    server_->SetServing(false);
    service_->Close();
    group_->Dismiss();
    engine_.reset();
    // A rank whose lifeline broke first would take this for a failure.
    group_->AwaitDeparture(kDepartureTimeout);
    server_->Shutdown();
  });
}

}  // namespace lockstep
