#include "worker/rpc/worker_service.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <iterator>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/cluster_token.h"
#include "protos/rpc/status.h"
#include "worker/rpc/bulk.h"
#include "worker/rpc/paced_session.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

using RouterStream =
    grpc::ServerReaderWriter<wire::SessionResponse, wire::SessionRequest>;
using LogitsStream = grpc::ServerWriter<wire::LogitsResponse>;

// A drain ends once the routers have been idle for this long. In that time they
// hear of it and read their last tokens, and what they had sent arrives.
constexpr std::chrono::milliseconds kDrainQuiet = 3 * kReportInterval;
constexpr std::chrono::milliseconds kDrainCheckInterval{20};

// One stream of a router. The calling thread reads, and a second one writes, so
// a step costs the engine's thread at most one wake-up, and no system call on a
// socket.
class SessionCall {
 public:
  SessionCall(RouterStream& stream, const Engine& engine, PacedSession& session,
              const std::atomic<bool>& draining, bool keeps_reporting)
      : stream_(stream),
        engine_(engine),
        session_(session),
        draining_(draining),
        keeps_reporting_(keeps_reporting) {}

  absl::Status Run() {
    wire::SessionResponse ready;
    *ready.mutable_info() = ToWire(engine_.info());
    *ready.mutable_report() = MakeReport();
    if (!stream_.Write(ready)) return absl::CancelledError();

    const std::jthread writer([this] { WriteSteps(); });
    absl::Status status = ReadCommands();
    session_.Close();
    return status;
  }

 private:
  using Row = std::list<PacedSession::Submissions::value_type>;

  absl::Status ReadCommands() {
    for (wire::SessionRequest message; stream_.Read(&message);) {
      for (const wire::Command& command : message.commands()) {
        RETURN_IF_ERROR(Apply(command));
      }
      if (!message.continues()) RETURN_IF_ERROR(SubmitRow());
    }
    return absl::OkStatus();
  }

  absl::Status Apply(const wire::Command& command) {
    const PacedSession::Tag tag{command.request(), command.attempt()};
    if (command.has_submit()) {
      row_.emplace_back(tag, FromWire(command.submit()));
      return absl::OkStatus();
    }
    if (!command.has_cancel()) {
      return Invalid("request %d: the command has no action", tag.first);
    }
    // Checking a request takes time, which one that is cancelled is spared.
    const auto in_row = std::ranges::find(row_, tag, &Row::value_type::first);
    if (in_row != row_.end()) row_.erase(in_row);
    session_.Cancel(tag);
    return absl::OkStatus();
  }

  absl::Status SubmitRow() {
    Row row = std::exchange(row_, {});
    return session_.SubmitAll({std::make_move_iterator(row.begin()),
                               std::make_move_iterator(row.end())});
  }

  wire::Report MakeReport() {
    next_report_ = std::chrono::steady_clock::now() + kReportInterval;
    wire::Report report = ToWire(engine_.load());
    report.set_draining(draining_);
    return report;
  }

  std::chrono::milliseconds UntilReport() const {
    if (!keeps_reporting_) return std::chrono::hours(1);
    return std::chrono::ceil<std::chrono::milliseconds>(
        next_report_ - std::chrono::steady_clock::now());
  }

  void WriteSteps() {
    // Closing the session ends the wait.
    while (const auto step = session_.Take(UntilReport())) {
      // A report that goes early, with tokens, saves a message of its own.
      if (UntilReport().count() <= 0 ||
          (!step->empty() && UntilReport() < kReportInterval / 2)) {
        *batch_.mutable_report() = MakeReport();
      }
      for (const auto& entry : *step) {
        CutBulk(entry.second, [&](wire::Bulk bulk) {
          wire::Output piece;
          piece.set_partial(true);
          *piece.mutable_bulk() = std::move(bulk);
          Add(entry.first, std::move(piece));
        });
        Add(entry.first, ToWire(entry.second));
      }
      Flush();
    }
  }

  void Add(const PacedSession::Tag& tag, wire::Output output) {
    output.set_request(tag.first);
    output.set_attempt(tag.second);
    batch_bytes_ += output.ByteSizeLong();
    *batch_.add_outputs() = std::move(output);
    if (batch_bytes_ >= kBatchBytes) Flush();
  }

  // A failed write has ended the call, which the reader sees too.
  void Flush() {
    if (batch_.outputs_size() > 0 || batch_.has_report()) stream_.Write(batch_);
    batch_.Clear();
    batch_bytes_ = 0;
  }

  RouterStream& stream_;
  const Engine& engine_;
  PacedSession& session_;
  const std::atomic<bool>& draining_;
  const bool keeps_reporting_;
  std::chrono::steady_clock::time_point next_report_;
  Row row_;                      // The reader's: submits not yet passed on.
  wire::SessionResponse batch_;  // The writer's: outputs not yet written.
  size_t batch_bytes_ = 0;
};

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
                         return SessionCall(*stream, engine, session, draining_,
                                            /*keeps_reporting=*/true)
                             .Run();
                       });
  }

  grpc::Status BulkSession(grpc::ServerContext* context,
                           RouterStream* stream) override {
    return WithSession(*context, {},
                       [&](const Engine& engine, PacedSession& session) {
                         return SessionCall(*stream, engine, session, draining_,
                                            /*keeps_reporting=*/false)
                             .Run();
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
