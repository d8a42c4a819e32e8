#include "worker/rpc/worker_service.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/cluster_token.h"
#include "protos/rpc/status.h"
#include "worker/rpc/paced_session.h"
#include "worker/rpc/session_call.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

using LogitsStream = grpc::ServerWriter<wire::LogitsResponse>;

// A drain ends once the routers have been idle for this long. In that time they
// hear of it and read their last tokens, and what they had sent arrives.
constexpr std::chrono::milliseconds kDrainQuiet = 3 * kReportInterval;
constexpr std::chrono::milliseconds kDrainCheckInterval{20};

absl::Status StreamLogits(grpc::ServerContext& context, PacedSession& session,
                          EngineRequest request, LogitsStream& stream) {
  request.want_logits = true;
  PacedSession::Submissions alone(1);
  alone.front().second = std::move(request);
  RETURN_IF_ERROR(session.SubmitAll(std::move(alone)));
  while (const auto step = session.Take(kCancelCheckInterval)) {
    if (context.IsCancelled()) break;
    for (const auto& [tag, output] : *step) {
      RETURN_IF_ERROR(output.status);
      wire::LogitsResponse message;
      message.set_token(output.token);
      message.set_logits(FloatBytes(output.logits));
      message.set_cached_tokens(output.cached_tokens);
      message.set_finish_reason(ToWire(output.finish_reason));
      if (!stream.Write(message)) return absl::CancelledError();
      if (output.ends_request()) return absl::OkStatus();
    }
  }
  return absl::CancelledError();
}

// It uses gRPC's synchronous API: routers are few, so each may have its
// threads.
class WorkerServiceImpl final : public WorkerService,
                                public wire::Worker::Service {
 public:
  explicit WorkerServiceImpl(rpc::ClusterCredentials credentials)
      : credentials_(std::move(credentials)) {}

  grpc::Service& grpc_service() override { return *this; }

  void Open(Engine& engine,
            std::chrono::milliseconds stream_interval) override {
    const std::lock_guard lock(mutex_);
    stream_interval_ = stream_interval;
    engine_ = &engine;
    changed_.notify_all();
  }

  void Drain(const std::stop_token& stop) override {
    draining_ = true;
    auto last_busy = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    while (!calls_.empty() && !stop.stop_requested()) {
      const auto now = std::chrono::steady_clock::now();
      if (HasRequestsLocked()) last_busy = now;
      if (now - last_busy >= kDrainQuiet) return;
      changed_.wait_for(lock, kDrainCheckInterval);
    }
  }

  void HangUp() override {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (const auto& [call, session] : calls_) call->TryCancel();
    changed_.notify_all();
  }

  void Close() override {
    HangUp();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return calls_.empty(); });
  }

  grpc::Status Describe(grpc::ServerContext* context,
                        const wire::DescribeRequest* request,
                        wire::DescribeResponse* response) override {
    return WithEngine(*context, [&](const Engine& engine) {
      *response->mutable_info() = ToWire(engine.info());
      if (request->with_text_assets()) {
        ASSIGN_OR_RETURN(TextAssets assets, engine.ReadTextAssets());
        *response->mutable_text_assets() = ToWire(std::move(assets));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Session(grpc::ServerContext* context,
                       RouterStream* stream) override {
    return WithSession(*context, {.queued_bulk_bytes = 0},
                       [&](const Engine& engine, PacedSession& session) {
                         return ServeSessionCall(*stream, engine, session,
                                                 draining_,
                                                 /*keeps_reporting=*/true);
                       });
  }

  grpc::Status BulkSession(grpc::ServerContext* context,
                           RouterStream* stream) override {
    return WithSession(
        *context, {}, [&](const Engine& engine, PacedSession& session) {
          return ServeSessionCall(*stream, engine, session, draining_,
                                  /*keeps_reporting=*/false);
        });
  }

  grpc::Status Logits(grpc::ServerContext* context,
                      const wire::LogitsRequest* request,
                      LogitsStream* stream) override {
    return WithSession(*context, {}, [&](const Engine&, PacedSession& session) {
      return StreamLogits(*context, session, FromWire(request->request()),
                          *stream);
    });
  }

 private:
  // Waits for the engine, and holds Close() back while `handler` uses it.
  grpc::Status WithEngine(grpc::ServerContext& context,
                          absl::FunctionRef<absl::Status(Engine&)> handler) {
    grpc::Status admission = rpc::CheckClusterToken(context, credentials_);
    if (!admission.ok()) return admission;

    std::unique_lock lock(mutex_);
    while (engine_ == nullptr && !closed_) {
      if (context.IsCancelled()) return grpc::Status::CANCELLED;
      changed_.wait_for(lock, kCancelCheckInterval);
    }
    if (closed_) return {grpc::UNAVAILABLE, "the worker is stopping"};
    Engine& engine = *engine_;
    calls_.emplace(&context, nullptr);
    lock.unlock();

    const absl::Status status = handler(engine);

    lock.lock();
    calls_.erase(&context);
    changed_.notify_all();
    return rpc::ToGrpcStatus(status);
  }

  // As WithEngine(), with a session whose requests hold Drain() back.
  grpc::Status WithSession(
      grpc::ServerContext& context, PacedSession::Limits limits,
      absl::FunctionRef<absl::Status(const Engine&, PacedSession&)> handler) {
    return WithEngine(context, [&](Engine& engine) {
      limits.gather_time = stream_interval_;
      PacedSession session(engine, limits, [&context] {
        LogWarning("cutting off a router that has stopped reading");
        context.TryCancel();
      });
      SetSession(context, &session);
      absl::Status status = handler(engine, session);
      SetSession(context, nullptr);
      return status;
    });
  }

  void SetSession(grpc::ServerContext& context, const PacedSession* session) {
    const std::lock_guard lock(mutex_);
    calls_.at(&context) = session;
  }

  bool HasRequestsLocked() const {
    return std::ranges::any_of(calls_, [](const auto& call) {
      return call.second != nullptr && !call.second->idle();
    });
  }

  const rpc::ClusterCredentials credentials_;
  std::atomic<bool> draining_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  Engine* engine_ = nullptr;
  std::chrono::milliseconds stream_interval_{};  // Fixed with `engine_`.
  bool closed_ = false;
  // Each with its session, or null.
  std::map<grpc::ServerContext*, const PacedSession*> calls_;
};

}  // namespace

std::unique_ptr<WorkerService> WorkerService::Create(
    rpc::ClusterCredentials credentials) {
  return std::make_unique<WorkerServiceImpl>(std::move(credentials));
}

}  // namespace lockstep
