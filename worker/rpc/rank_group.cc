#include "worker/rpc/rank_group.h"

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

  absl::StatusOr<ops::Communicator*> Form(
      const std::string& signature) override {
    std::unique_lock lock(mutex_);
    if (options_.size == 1) {
      group_.communicator = ops::NewSoloCommunicator();
    } else {
      ASSIGN_OR_RETURN(group_, ops::CreateSharedMemoryGroup(
                                   options_.size, options_.step_timeout));
    }
    signature_ = signature;
    changed_.notify_all();

    const bool settled = changed_.wait_for(lock, options_.join_timeout, [this] {
      return !loss_.ok() || RanksBefore(Stage::kAttached).empty();
    });
    RETURN_IF_ERROR(loss_);
    if (!settled) return JoinTimedOut();
    return group_.communicator.get();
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

    const absl::StatusOr<std::string> ticket = AwaitTicket(*context);
    if (ticket.ok()) {
      wire::JoinResponse response;
      response.set_shared_memory_ticket(*ticket);
      if (stream->Write(response) && stream->Read(&message) &&
          message.has_attached()) {
        MarkAttached(rank);
        stream->Read(&message);  // The lifeline: nothing more is sent on it.
      }
    }
    Depart(rank);
    return rpc::ToGrpcStatus(ticket.status());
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

  absl::Status JoinTimedOut() const {
    std::vector<int> late = RanksBefore(Stage::kAdmitted);
    if (late.empty()) late = RanksBefore(Stage::kAttached);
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
    RETURN_IF_ERROR(Await(lock, context,
                          [this] { return group_.communicator != nullptr; }));
    if (absl::Status refusal = Check(hello); !refusal.ok()) {
      LogWarning("refused a rank: %s", refusal.message());
      return refusal;
    }
    stages_[hello.rank()] = Stage::kAdmitted;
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
    if (stages_[rank] != Stage::kAbsent) {
      return Error(absl::StatusCode::kAlreadyExists,
                   "rank %d has already joined; give each process its own "
                   "--rank",
                   rank);
    }
    return absl::OkStatus();
  }

  // A rank that has its ticket starts to wait for steps, under the step
  // timeout. So none gets one while another is still loading.
  absl::StatusOr<std::string> AwaitTicket(const grpc::ServerContext& context) {
    std::unique_lock lock(mutex_);
    RETURN_IF_ERROR(Await(lock, context, [this] {
      return RanksBefore(Stage::kAdmitted).empty();
    }));
    return group_.ticket;
  }

  void MarkAttached(int rank) {
    const std::lock_guard lock(mutex_);
    stages_[rank] = Stage::kAttached;
    changed_.notify_all();
  }

  void Depart(int rank) {
    const std::lock_guard lock(mutex_);
    --lifelines_;
    changed_.notify_all();
    if (dismissed_ || !loss_.ok()) return;
    loss_ = RankLost(rank);
    group_.communicator->Abort(loss_);
    on_lost_(loss_);
  }

  const GroupOptions options_;
  const std::function<void(const absl::Status&)> on_lost_;

  std::mutex mutex_;
  std::condition_variable changed_;
  ops::SharedMemoryLeader group_;  // Empty until Form().
  std::string signature_;
  std::vector<Stage> stages_;  // By rank.
  int lifelines_ = 0;
  absl::Status loss_;
  bool dismissed_ = false;
};

class RankGroupMemberImpl final : public RankGroupMember {
 public:
  RankGroupMemberImpl(const std::string& leader_address, int rank)
      : leader_address_(leader_address),
        rank_(rank),
        stub_(wire::RankGroup::NewStub(rpc::MakeChannel(leader_address))) {}

  absl::StatusOr<ops::Communicator*> Join(
      const std::string& signature,
      std::chrono::milliseconds timeout) override {
    // A deadline on the call would cut the lifeline too.
    context_.set_wait_for_ready(true);
    auto pending = std::async(std::launch::async,
                              [&] { return RequestTicket(signature); });
    if (pending.wait_for(timeout) == std::future_status::timeout) {
      context_.TryCancel();
      return Error(absl::StatusCode::kDeadlineExceeded,
                   "no group formed at %s within %g s; check --leader, start "
                   "every rank, or raise --join-timeout",
                   leader_address_, Seconds(timeout));
    }
    ASSIGN_OR_RETURN(const std::string ticket, pending.get());
    ASSIGN_OR_RETURN(communicator_, ops::JoinSharedMemoryGroup(ticket, rank_));

    wire::JoinRequest attached;
    attached.mutable_attached();
    stream_->Write(attached);  // If it fails, so does the read below.
    lifeline_ = std::jthread([this](const std::stop_token& stop) {
      const std::stop_callback cancel(stop, [this] { context_.TryCancel(); });
      wire::JoinResponse unused;
      stream_->Read(&unused);
      if (!stop.stop_requested()) communicator_->Abort(RankLost(0));
    });
    return communicator_.get();
  }

 private:
  absl::StatusOr<std::string> RequestTicket(const std::string& signature) {
    stream_ = stub_->Join(&context_);
    wire::JoinRequest hello;
    hello.mutable_hello()->set_rank(rank_);
    hello.mutable_hello()->set_group_signature(signature);
    wire::JoinResponse response;
    if (stream_->Write(hello) && stream_->Read(&response)) {
      return response.shared_memory_ticket();
    }
    const absl::Status end = rpc::FromGrpcStatus(stream_->Finish());
    if (end.ok() || absl::IsUnimplemented(end)) {
      return Invalid("the server at %s is not a rank 0; check --leader",
                     leader_address_);
    }
    return WithContext(end, "cannot join rank 0 at " + leader_address_);
  }

  const std::string leader_address_;
  const int rank_;
  const std::unique_ptr<wire::RankGroup::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<
      grpc::ClientReaderWriter<wire::JoinRequest, wire::JoinResponse>>
      stream_;
  std::unique_ptr<ops::Communicator> communicator_;
  std::jthread lifeline_;  // Last: it uses all of the above.
};

}  // namespace

std::unique_ptr<RankGroupService> RankGroupService::Create(
    const GroupOptions& options,
    std::function<void(const absl::Status&)> on_lost) {
  return std::make_unique<RankGroupServiceImpl>(options, std::move(on_lost));
}

std::unique_ptr<RankGroupMember> RankGroupMember::Create(
    const std::string& leader_address, int rank) {
  return std::make_unique<RankGroupMemberImpl>(leader_address, rank);
}

}  // namespace lockstep
