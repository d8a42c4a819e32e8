#include "worker/rpc/rank_group.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "grpcpp/channel.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "ops/collectives/shared_memory.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"
#include "worker/device_choice.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

double Seconds(std::chrono::milliseconds duration) {
  return std::chrono::duration<double>(duration).count();
}

absl::Status RankLost(int rank) {
  return Error(absl::StatusCode::kUnavailable,
               "rank %d was lost, so its group cannot go on", rank);
}

absl::StatusOr<std::shared_ptr<ops::Communicator>> FormDeviceGroup(
    const Shard& shard, const std::shared_ptr<ops::HostCommunicator>& host,
    const ops::DeviceGroupSpec& spec) {
  auto group = shard.device().FormGroup(host, spec);
  if (group.ok()) return group;
  return ExplainShortage(group.status(), shard.device());
}

class RankGroupServiceImpl final : public RankGroupService,
                                   public wire::RankGroup::Service {
 public:
  RankGroupServiceImpl(const GroupOptions& options,
                       std::function<void(const absl::Status&)> on_lost)
      : options_(options),
        on_lost_(std::move(on_lost)),
        stages_(options.size, Stage::kAbsent) {
    stages_[0] = Stage::kAttached;
  }

  grpc::Service& grpc_service() override { return *this; }

  absl::StatusOr<ops::Communicator*> Form(Shard& shard) override {
    ops::DeviceGroupSpec spec = {.join_timeout = options_.join_timeout};
    ops::SharedMemoryLeader host;
    if (options_.size > 1) {
      ASSIGN_OR_RETURN(spec.id, shard.device().NewGroupId());
      ASSIGN_OR_RETURN(host, ops::CreateSharedMemoryGroup(
                                 options_.size, options_.step_timeout));
    }
    std::unique_lock lock(mutex_);
    host_ = std::move(host.communicator);
    invitation_.set_shared_memory_ticket(host.ticket);
    invitation_.set_device_group_id(spec.id);
    signature_ = shard.group_signature();
    least_pages_ = shard.pages();
    changed_.notify_all();
    RETURN_IF_ERROR(AwaitAll(lock, Stage::kAdmitted));
    shard.LimitPages(least_pages_);

    lock.unlock();  // So that the loss of a rank can end this wait.
    if (host_ == nullptr) {
      communicator_ = ops::NewSoloCommunicator();
    } else {
      ASSIGN_OR_RETURN(communicator_, FormDeviceGroup(shard, host_, spec));
    }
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

  grpc::Status Join(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<wire::JoinResponse, wire::JoinRequest>* stream)
      override {
    wire::JoinRequest message;
    if (!stream->Read(&message) || !message.has_hello()) {
      return {grpc::INVALID_ARGUMENT, "the first message must be a hello"};
    }
    const int rank = message.hello().rank();
    const absl::Status admission = Admit(*context, message.hello());
    if (!admission.ok()) return rpc::ToGrpcStatus(admission);

    const absl::Status invited = AwaitInvitation(*context);
    if (invited.ok() && stream->Write(invitation_) && stream->Read(&message) &&
        message.has_attached()) {
      MarkAttached(rank);
      while (stream->Read(&message) && message.has_drain()) AskToDrain(rank);
    }
    Depart(rank);
    return rpc::ToGrpcStatus(invited);
  }

 private:
  enum class Stage { kAbsent, kAdmitted, kAttached };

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
    least_pages_ = std::min(least_pages_, hello.kv_cache_pages());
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
  absl::Status AwaitInvitation(const grpc::ServerContext& context) {
    std::unique_lock lock(mutex_);
    return Await(lock, context,
                 [this] { return RanksBefore(Stage::kAdmitted).empty(); });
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
    loss_ = host_->Health();
    loss_.Update(RankLost(rank));
    host_->Abort(loss_);
    on_lost_(loss_);
  }

  const GroupOptions options_;
  const std::function<void(const absl::Status&)> on_lost_;

  std::mutex mutex_;
  std::condition_variable changed_;
  // Form() sets these four, and then admits ranks.
  std::shared_ptr<ops::HostCommunicator> host_;  // Null in a group of one.
  wire::JoinResponse invitation_;
  std::string signature_;
  int64_t least_pages_ = 0;
  std::shared_ptr<ops::Communicator> communicator_;
  std::vector<Stage> stages_;  // By rank.
  int lifelines_ = 0;
  absl::Status loss_;
  bool dismissed_ = false;
  bool drain_requested_ = false;
  std::function<void()> on_drain_;
};

class RankGroupMemberImpl final : public RankGroupMember {
 public:
  RankGroupMemberImpl(const std::string& leader_address, int rank,
                      const GroupOptions& options)
      : leader_address_(leader_address),
        rank_(rank),
        options_(options),
        stub_(wire::RankGroup::NewStub(rpc::MakeChannel(leader_address))) {}

  absl::StatusOr<ops::Communicator*> Join(const Shard& shard) override {
    const std::chrono::milliseconds timeout = options_.join_timeout;
    // A deadline on the call would cut the lifeline too.
    context_.set_wait_for_ready(true);
    auto pending =
        std::async(std::launch::async, [&] { return SayHello(shard); });
    if (pending.wait_for(timeout) == std::future_status::timeout) {
      context_.TryCancel();
      return Error(absl::StatusCode::kDeadlineExceeded,
                   "no group formed at %s within %g s; check --leader, start "
                   "every rank, or raise --join-timeout",
                   leader_address_, Seconds(timeout));
    }
    ASSIGN_OR_RETURN(const wire::JoinResponse invitation, pending.get());
    ASSIGN_OR_RETURN(host_, ops::JoinSharedMemoryGroup(
                                invitation.shared_memory_ticket(), rank_));
    lifeline_ = std::jthread([this](const std::stop_token& stop) {
      const std::stop_callback cancel(stop, [this] { context_.TryCancel(); });
      wire::JoinResponse unused;
      stream_->Read(&unused);
      if (!stop.stop_requested()) host_->Abort(RankLost(0));
    });
    ASSIGN_OR_RETURN(
        communicator_,
        FormDeviceGroup(shard, host_, {invitation.device_group_id(), timeout}));

    wire::JoinRequest attached;
    attached.mutable_attached();
    stream_->Write(attached);  // If it fails, so does the lifeline's read.
    attached_ = true;
    return communicator_.get();
  }

  bool RequestDrain() override {
    if (!attached_) return false;
    std::call_once(drain_requested_, [this] {
      wire::JoinRequest drain;
      drain.mutable_drain();
      stream_->Write(drain);
    });
    return true;
  }

 private:
  absl::StatusOr<wire::JoinResponse> SayHello(const Shard& shard) {
    stream_ = stub_->Join(&context_);
    wire::JoinRequest hello;
    hello.mutable_hello()->set_rank(rank_);
    hello.mutable_hello()->set_group_signature(shard.group_signature());
    hello.mutable_hello()->set_kv_cache_pages(shard.pages());
    wire::JoinResponse response;
    if (stream_->Write(hello) && stream_->Read(&response)) return response;
    const absl::Status end = rpc::FromGrpcStatus(stream_->Finish());
    if (end.ok() || absl::IsUnimplemented(end)) {
      return Invalid("the server at %s is not a rank 0; check --leader",
                     leader_address_);
    }
    return WithContext(end, "cannot join rank 0 at " + leader_address_);
  }

  const std::string leader_address_;
  const int rank_;
  const GroupOptions options_;
  std::atomic<bool> attached_ = false;
  std::once_flag drain_requested_;
  const std::unique_ptr<wire::RankGroup::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<
      grpc::ClientReaderWriter<wire::JoinRequest, wire::JoinResponse>>
      stream_;
  std::shared_ptr<ops::HostCommunicator> host_;
  std::shared_ptr<ops::Communicator> communicator_;
  std::jthread lifeline_;  // Last: it uses all of the above.
};

}  // namespace

std::unique_ptr<RankGroupService> RankGroupService::Create(
    const GroupOptions& options,
    std::function<void(const absl::Status&)> on_lost) {
  return std::make_unique<RankGroupServiceImpl>(options, std::move(on_lost));
}

std::unique_ptr<RankGroupMember> RankGroupMember::Create(
    const std::string& leader_address, int rank, const GroupOptions& options) {
  return std::make_unique<RankGroupMemberImpl>(leader_address, rank, options);
}

}  // namespace lockstep
