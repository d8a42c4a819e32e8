#include "worker/rpc/rank_group_member.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "grpcpp/channel.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "ops/collectives/shared_memory.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"
#include "protos/rpc/tls.h"
#include "worker/rpc/group_forming.h"
#include "worker/rpc/transport_choice.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kFirstJoinPause(20);
constexpr std::chrono::milliseconds kLongestJoinPause(500);
// Ranks start in any order, so it is no news at first that rank 0 is away.
constexpr std::chrono::seconds kQuietJoinTime(5);
constexpr std::chrono::seconds kJoinWarningInterval(60);

// Rank 0 is not there yet, or it or its group has ended and may start again.
bool IsWorthAnotherCall(const absl::Status& end) {
  return absl::IsUnavailable(end) || absl::IsCancelled(end) ||
         absl::IsDeadlineExceeded(end);
}

class RankGroupMemberImpl final : public RankGroupMember {
 public:
  RankGroupMemberImpl(std::string leader_address, int rank,
                      GroupOptions options)
      : leader_address_(std::move(leader_address)),
        rank_(rank),
        options_(std::move(options)) {}

  absl::StatusOr<ops::Communicator*> Join(const Shard& shard) override {
    ASSIGN_OR_RETURN(const wire::JoinResponse invitation,
                     AwaitInvitation(shard));
    if (invitation.has_network()) {
      RETURN_IF_ERROR(JoinNetwork(invitation.network()));
    } else {
      ASSIGN_OR_RETURN(host_, ops::JoinSharedMemoryGroup(
                                  invitation.shared_memory_ticket(), rank_));
      HoldLifeline(Transport::kSharedMemory);
    }
    ASSIGN_OR_RETURN(
        communicator_,
        FormDeviceGroup(shard, host_,
                        {invitation.device_group_id(), options_.join_timeout}));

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
  using Clock = std::chrono::steady_clock;

  absl::StatusOr<wire::JoinResponse> AwaitInvitation(const Shard& shard) {
    const Clock::time_point deadline = Clock::now() + options_.join_timeout;
    Clock::time_point next_warning = Clock::now() + kQuietJoinTime;
    std::string trouble;
    for (auto pause = kFirstJoinPause; Clock::now() < deadline;
         pause = std::min(2 * pause, kLongestJoinPause)) {
      // A channel of its own each time, since one would remember for minutes
      // that the name did not resolve, or where the last rank 0 was.
      stream_.reset();
      context_ = std::make_unique<grpc::ClientContext>();
      stub_ = wire::RankGroup::NewStub(
          rpc::MakeChannel(leader_address_, {.cluster = options_.credentials}));
      auto invitation = Ask(Hello(shard), deadline);
      if (!IsWorthAnotherCall(invitation.status())) return invitation;
      if (Clock::now() >= deadline) break;
      trouble = absl::StrFormat(" (%s)", invitation.status().message());
      if (Clock::now() >= next_warning) {
        LogWarning("%s; trying again", invitation.status().message());
        next_warning = Clock::now() + kJoinWarningInterval;
      }
      std::this_thread::sleep_until(std::min(Clock::now() + pause, deadline));
    }
    return Error(absl::StatusCode::kDeadlineExceeded,
                 "no group formed at %s within %g s; check --leader, start "
                 "every rank, or raise --join-timeout%s",
                 leader_address_, Seconds(options_.join_timeout), trouble);
  }

  wire::JoinRequest Hello(const Shard& shard) const {
    const RankPlace place = OwnPlace();
    wire::JoinRequest request;
    wire::JoinRequest::Hello& hello = *request.mutable_hello();
    hello.set_rank(rank_);
    hello.set_group_signature(shard.group_signature());
    hello.set_kv_cache_pages(shard.pages());
    hello.set_state_slots(shard.limits().state_slots);
    hello.set_transport(Name(options_.transport));
    hello.set_memory_domain(place.memory_domain);
    hello.set_network_domain(place.network_domain);
    return request;
  }

  // A deadline on the call itself would cut the lifeline too.
  absl::StatusOr<wire::JoinResponse> Ask(const wire::JoinRequest& request,
                                         Clock::time_point deadline) {
    wire::JoinResponse response;
    auto answered = std::async(std::launch::async, [&] {
      if (stream_ == nullptr) stream_ = stub_->Join(context_.get());
      return stream_->Write(request) && stream_->Read(&response);
    });
    if (answered.wait_until(deadline) == std::future_status::timeout) {
      context_->TryCancel();
      return Error(absl::StatusCode::kDeadlineExceeded,
                   "rank 0 did not answer within %g s (--join-timeout)",
                   Seconds(options_.join_timeout));
    }
    if (answered.get()) return response;
    const absl::Status end =
        rpc::ExplainClusterTls(rpc::FromGrpcStatus(stream_->Finish()));
    if (end.ok() || absl::IsUnimplemented(end)) {
      return Invalid("the server at %s is not a rank 0; check --leader",
                     leader_address_);
    }
    return WithContext(end, "cannot join rank 0 at " + leader_address_);
  }

  absl::Status JoinNetwork(const wire::JoinResponse::Network& invitation) {
    ASSIGN_OR_RETURN(const ops::Route route,
                     ops::RouteTo(invitation.leader_host()));
    ASSIGN_OR_RETURN(const std::shared_ptr<ops::NetworkCommunicator> network,
                     ListenForRanks(route, rank_, options_.size,
                                    std::chrono::milliseconds(
                                        invitation.step_timeout_millis())));
    wire::JoinRequest listening;
    for (const std::string& endpoint : network->endpoints()) {
      listening.mutable_listening()->add_by_rank(endpoint);
    }
    ASSIGN_OR_RETURN(const wire::JoinResponse response,
                     Ask(listening, Clock::now() + options_.join_timeout));
    host_ = network;
    HoldLifeline(Transport::kNetwork);
    const auto& peers = response.peers().by_rank();
    return network->Connect({peers.begin(), peers.end()});
  }

  void HoldLifeline(Transport transport) {
    lifeline_ = std::jthread([this, transport](const std::stop_token& stop) {
      const std::stop_callback cancel(stop, [this] { context_->TryCancel(); });
      wire::JoinResponse unused;
      stream_->Read(&unused);
      if (stop.stop_requested()) return;
      if (transport == Transport::kNetwork) AwaitCause(*host_);
      host_->Abort(RankLost(0));
    });
  }

  const std::string leader_address_;
  const int rank_;
  const GroupOptions options_;
  std::unique_ptr<wire::RankGroup::Stub> stub_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<
      grpc::ClientReaderWriter<wire::JoinRequest, wire::JoinResponse>>
      stream_;
  std::shared_ptr<ops::HostCommunicator> host_;
  std::shared_ptr<ops::Communicator> communicator_;
  std::atomic<bool> attached_ = false;
  std::once_flag drain_requested_;
  std::jthread lifeline_;  // Last: it uses all of the above.
};

}  // namespace

std::unique_ptr<RankGroupMember> RankGroupMember::Create(
    const std::string& leader_address, int rank, const GroupOptions& options) {
  return std::make_unique<RankGroupMemberImpl>(leader_address, rank, options);
}

}  // namespace lockstep
