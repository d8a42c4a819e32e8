#include "worker/rpc/rank_group.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "ops/collectives/network/network.h"
#include "ops/collectives/network/route.h"
#include "ops/collectives/shared_memory.h"
#include "protos/rpc/cluster_token.h"
#include "protos/rpc/status.h"
#include "worker/rpc/group_forming.h"
#include "worker/rpc/transport_choice.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

class RankGroupServiceImpl final : public RankGroupService,
                                   public wire::RankGroup::Service {
 public:
  using Stream =
      grpc::ServerReaderWriter<wire::JoinResponse, wire::JoinRequest>;

  RankGroupServiceImpl(const GroupOptions& options,
                       std::function<void(const absl::Status&)> on_lost)
      : options_(options),
        on_lost_(std::move(on_lost)),
        stages_(options.size, Stage::kAbsent),
        places_(options.size),
        endpoints_(options.size) {
    stages_[0] = Stage::kAttached;
    places_[0] = OwnPlace();
  }

  grpc::Service& grpc_service() override { return *this; }

  absl::StatusOr<ops::Communicator*> Form(Shard& shard) override {
    std::unique_lock lock(mutex_);
    signature_ = shard.group_signature();
    least_pages_ = shard.pages();
    least_slots_ = shard.limits().state_slots;
    changed_.notify_all();
    if (options_.size == 1) {
      communicator_ = ops::NewSoloCommunicator();
      return communicator_.get();
    }
    RETURN_IF_ERROR(AwaitAll(lock, Stage::kAdmitted));
    shard.LimitPages(least_pages_);
    RETURN_IF_ERROR(shard.LimitSlots(least_slots_));
    ASSIGN_OR_RETURN(ops::NetworkCommunicator* const network, OpenHost());
    ASSIGN_OR_RETURN(const std::string id, shard.device().NewGroupId());
    invitation_.set_device_group_id(id);
    invited_ = true;
    changed_.notify_all();
    if (network != nullptr) RETURN_IF_ERROR(Connect(lock, *network));

    lock.unlock();  // So that the loss of a rank can end this wait.
    ASSIGN_OR_RETURN(
        communicator_,
        FormDeviceGroup(shard, host_, {id, options_.join_timeout}));
    lock.lock();
    RETURN_IF_ERROR(AwaitAll(lock, Stage::kAttached));
    return communicator_.get();
  }

  void WatchDrainRequests(std::function<void()> watcher) override {
    const std::lock_guard lock(mutex_);
    on_drain_ = std::move(watcher);
    if (drain_requested_ && on_drain_) on_drain_();
  }

  void Dismiss() override {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
    changed_.notify_all();
  }

  void AwaitDeparture(std::chrono::milliseconds timeout) override {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [this] { return lifelines_ == 0; });
  }

  grpc::Status Join(grpc::ServerContext* context, Stream* stream) override {
    if (grpc::Status access =
            rpc::CheckClusterToken(*context, options_.credentials);
        !access.ok())
      return access;
    wire::JoinRequest message;
    if (!stream->Read(&message) || !message.has_hello()) {
      return {grpc::INVALID_ARGUMENT, "the first message must be a hello"};
    }
    const int rank = message.hello().rank();
    const absl::Status admission = Admit(*context, message.hello());
    if (!admission.ok()) return rpc::ToGrpcStatus(admission);

    const absl::Status invited = Invite(*context, *stream, rank);
    if (invited.ok() && stream->Read(&message) && message.has_attached()) {
      MarkAttached(rank);
      while (stream->Read(&message) && message.has_drain()) AskToDrain(rank);
    }
    Depart(rank);
    return rpc::ToGrpcStatus(invited);
  }

 private:
  enum class Stage { kAbsent, kAdmitted, kListening, kAttached };

  // Makes `host_` and the invitation to it. Null if it is shared memory.
  absl::StatusOr<ops::NetworkCommunicator*> OpenHost() {
    ASSIGN_OR_RETURN(const std::optional<std::string> peer,
                     ChooseNetworkPeer(options_.transport, places_));
    if (!peer) {
      ASSIGN_OR_RETURN(
          ops::SharedMemoryLeader memory,
          ops::CreateSharedMemoryGroup(options_.size, options_.step_timeout));
      host_ = std::move(memory.communicator);
      invitation_.set_shared_memory_ticket(memory.ticket);
      return nullptr;
    }
    ASSIGN_OR_RETURN(const ops::Route route, ops::RouteTo(*peer));
    ASSIGN_OR_RETURN(
        const std::shared_ptr<ops::NetworkCommunicator> network,
        ListenForRanks(route, 0, options_.size, options_.step_timeout));
    host_ = network;
    endpoints_[0] = network->endpoints();
    invitation_.mutable_network()->set_leader_host(route.address);
    invitation_.mutable_network()->set_step_timeout_millis(
        options_.step_timeout.count());
    return network.get();
  }

  absl::Status Connect(std::unique_lock<std::mutex>& lock,
                       ops::NetworkCommunicator& network) {
    RETURN_IF_ERROR(AwaitAll(lock, Stage::kListening));
    const std::vector<std::string> peers = EndpointsFor(0);
    lock.unlock();  // So that the loss of a rank can end this wait.
    absl::Status status = network.Connect(peers);
    lock.lock();
    return status;
  }

  std::vector<std::string> EndpointsFor(int rank) const {
    std::vector<std::string> peers;
    peers.reserve(endpoints_.size());
    for (const auto& offered : endpoints_) peers.push_back(offered[rank]);
    return peers;
  }

  std::vector<int> RanksBefore(Stage stage) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < options_.size; ++rank) {
      if (stages_[rank] < stage) ranks.push_back(rank);
    }
    return ranks;
  }

  absl::Status AwaitAll(std::unique_lock<std::mutex>& lock, Stage stage) {
    changed_.wait_for(lock, options_.join_timeout, [&] {
      return !loss_.ok() || RanksBefore(stage).empty();
    });
    const std::vector<int> late = RanksBefore(stage);
    if (!loss_.ok() || late.empty()) return loss_;
    return Error(absl::StatusCode::kDeadlineExceeded,
                 "rank %s did not join within %g s; start every rank, or "
                 "raise --join-timeout",
                 absl::StrJoin(late, " and rank "),
                 Seconds(options_.join_timeout));
  }

  // Waits for `condition`, unless the call or the group ends first.
  absl::Status Await(std::unique_lock<std::mutex>& lock,
                     const grpc::ServerContext& context,
                     const std::function<bool()>& condition) {
    while (true) {
      RETURN_IF_ERROR(loss_);
      if (dismissed_) return absl::UnavailableError("rank 0 is stopping");
      if (context.IsCancelled()) return absl::CancelledError();
      if (condition()) return absl::OkStatus();
      changed_.wait_for(lock, kCancelCheckInterval);
    }
  }

  absl::Status Admit(const grpc::ServerContext& context,
                     const wire::JoinRequest::Hello& hello) {
    std::unique_lock lock(mutex_);
    RETURN_IF_ERROR(
        Await(lock, context, [this] { return !signature_.empty(); }));
    if (absl::Status refusal = Check(hello); !refusal.ok()) {
      LogWarning("refused a rank: %s", refusal.message());
      return refusal;
    }
    stages_[hello.rank()] = Stage::kAdmitted;
    places_[hello.rank()] = {hello.memory_domain(), hello.network_domain(),
                             HostOfPeer(context.peer())};
    least_pages_ = std::min(least_pages_, hello.kv_cache_pages());
    least_slots_ = std::min(least_slots_, hello.state_slots());
    ++lifelines_;
    changed_.notify_all();
    return absl::OkStatus();
  }

  absl::Status Check(const wire::JoinRequest::Hello& hello) const {
    const int rank = hello.rank();
    if (rank < 1 || rank >= options_.size) {
      return Invalid("rank %d is out of range, since rank 0 has --tp %d", rank,
                     options_.size);
    }
    if (hello.group_signature() != signature_) {
      return Error(absl::StatusCode::kFailedPrecondition,
                   "rank %d has \"%.500s\" but rank 0 has \"%s\"; give all "
                   "ranks the same build, model, --tp and engine flags",
                   rank, hello.group_signature(), signature_);
    }
    if (hello.transport() != Name(options_.transport)) {
      return Error(
          absl::StatusCode::kFailedPrecondition,
          "rank %d has --transport %.50s but rank 0 has --transport %s", rank,
          hello.transport(), Name(options_.transport));
    }
    if (hello.kv_cache_pages() < 1) {
      return Invalid("rank %d has no KV cache", rank);
    }
    if (stages_[rank] != Stage::kAbsent) {
      return Error(absl::StatusCode::kAlreadyExists,
                   "rank %d has already joined; give each process its own "
                   "--rank",
                   rank);
    }
    return absl::OkStatus();
  }

  // A rank that is invited starts to wait for steps, under the step timeout. So
  // none is while another is still loading.
  absl::Status Invite(const grpc::ServerContext& context, Stream& stream,
                      int rank) {
    std::unique_lock lock(mutex_);
    RETURN_IF_ERROR(Await(lock, context, [this] { return invited_; }));
    lock.unlock();
    stream.Write(invitation_);  // If it fails, so does the next read.
    if (!invitation_.has_network()) return absl::OkStatus();

    wire::JoinRequest message;
    if (!stream.Read(&message) ||
        message.listening().by_rank_size() != options_.size) {
      return Invalid("rank %d did not say where it listens", rank);
    }
    const auto& offered = message.listening().by_rank();
    lock.lock();
    endpoints_[rank].assign(offered.begin(), offered.end());
    stages_[rank] = Stage::kListening;
    changed_.notify_all();
    RETURN_IF_ERROR(Await(lock, context, [this] {
      return RanksBefore(Stage::kListening).empty();
    }));
    wire::JoinResponse peers;
    for (const std::string& endpoint : EndpointsFor(rank))
      peers.mutable_peers()->add_by_rank(endpoint);
    lock.unlock();
    stream.Write(peers);
    return absl::OkStatus();
  }

  void MarkAttached(int rank) {
    const std::lock_guard lock(mutex_);
    stages_[rank] = Stage::kAttached;
    changed_.notify_all();
  }

  void AskToDrain(int rank) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(drain_requested_, true)) return;
    LogInfo("rank %d asks the group to drain", rank);
    if (on_drain_) on_drain_();
  }

  void Depart(int rank) {
    const std::lock_guard lock(mutex_);
    --lifelines_;
    changed_.notify_all();
    if (dismissed_ || !loss_.ok()) return;
    // If the group had failed before, that is why the rank left.
    if (invitation_.has_network()) AwaitCause(*host_);
    if (host_ != nullptr) loss_ = host_->Health();
    loss_.Update(RankLost(rank));
    if (host_ != nullptr) host_->Abort(loss_);
    on_lost_(loss_);
  }

  const GroupOptions options_;
  const std::function<void(const absl::Status&)> on_lost_;

  std::mutex mutex_;
  std::condition_variable changed_;
  // Form() sets these two, and then admits ranks.
  std::string signature_;
  int64_t least_pages_ = 0;
  int64_t least_slots_ = 0;
  // And these three once all are admitted.
  std::shared_ptr<ops::HostCommunicator> host_;
  wire::JoinResponse invitation_;
  bool invited_ = false;
  std::shared_ptr<ops::Communicator> communicator_;
  // By rank.
  std::vector<Stage> stages_;
  std::vector<RankPlace> places_;
  std::vector<std::vector<std::string>> endpoints_;

  int lifelines_ = 0;
  absl::Status loss_;
  bool dismissed_ = false;
  bool drain_requested_ = false;
  std::function<void()> on_drain_;
};

}  // namespace

std::unique_ptr<RankGroupService> RankGroupService::Create(
    const GroupOptions& options,
    std::function<void(const absl::Status&)> on_lost) {
  return std::make_unique<RankGroupServiceImpl>(options, std::move(on_lost));
}

}  // namespace lockstep
