#include "worker/rpc/worker_service.h"

#include <algorithm>
#include <condition_variable>
#include <iterator>
#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/status.h"
#include "worker/rpc/bulk.h"
#include "worker/rpc/paced_session.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

using RouterStream =
    grpc::ServerReaderWriter<wire::SessionResponse, wire::SessionRequest>;
using LogitsStream = grpc::ServerWriter<wire::LogitsResponse>;

PacedSession OpenPacedSession(grpc::ServerContext& context, Engine& engine,
                              const PacedSession::Limits& limits) {
  return {engine, limits, [&context] {
            LogWarning("cutting off a router that has stopped reading");
            context.TryCancel();
          }};
}

// One stream of a router. The calling thread reads, and a second one writes, so
// a step costs the engine's thread one wake-up and no system call on a socket.
class SessionCall {
 public:
  SessionCall(grpc::ServerContext& context, RouterStream& stream,
              Engine& engine, const PacedSession::Limits& limits)
      : stream_(stream),
        info_(engine.info()),
        session_(OpenPacedSession(context, engine, limits)) {}

  absl::Status Run() {
    wire::SessionResponse ready;
    *ready.mutable_info() = ToWire(info_);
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

  void WriteSteps() {
    // Closing the session ends the wait.
    while (const auto step = session_.Take(std::chrono::hours(1))) {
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
    if (batch_.outputs_size() > 0) stream_.Write(batch_);
    batch_.Clear();
    batch_bytes_ = 0;
  }

  RouterStream& stream_;
  const EngineInfo& info_;
  PacedSession session_;
  Row row_;                      // The reader's: submits not yet passed on.
  wire::SessionResponse batch_;  // The writer's: outputs not yet written.
  size_t batch_bytes_ = 0;
};

absl::Status StreamLogits(grpc::ServerContext& context, Engine& engine,
                          EngineRequest request, LogitsStream& stream) {
  request.want_logits = true;
  PacedSession session = OpenPacedSession(context, engine, {});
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
  grpc::Service& grpc_service() override { return *this; }

  void Open(Engine& engine) override {
    const std::lock_guard lock(mutex_);
    engine_ = &engine;
    changed_.notify_all();
  }

  void Close() override {
    std::unique_lock lock(mutex_);
    closed_ = true;
    for (grpc::ServerContext* call : calls_) call->TryCancel();
    changed_.notify_all();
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
    return WithEngine(*context, [&](Engine& engine) {
      return SessionCall(*context, *stream, engine, {.queued_bulk_bytes = 0})
          .Run();
    });
  }

  grpc::Status BulkSession(grpc::ServerContext* context,
                           RouterStream* stream) override {
    return WithEngine(*context, [&](Engine& engine) {
      return SessionCall(*context, *stream, engine, {}).Run();
    });
  }

  grpc::Status Logits(grpc::ServerContext* context,
                      const wire::LogitsRequest* request,
                      LogitsStream* stream) override {
    return WithEngine(*context, [&](Engine& engine) {
      return StreamLogits(*context, engine, FromWire(request->request()),
                          *stream);
    });
  }

 private:
  // Waits for the engine, and holds Close() back while `handler` uses it.
  grpc::Status WithEngine(grpc::ServerContext& context,
                          absl::FunctionRef<absl::Status(Engine&)> handler) {
    std::unique_lock lock(mutex_);
    while (engine_ == nullptr && !closed_) {
      if (context.IsCancelled()) return grpc::Status::CANCELLED;
      changed_.wait_for(lock, kCancelCheckInterval);
    }
    if (closed_) return {grpc::UNAVAILABLE, "the worker is stopping"};
    Engine& engine = *engine_;
    calls_.insert(&context);
    lock.unlock();

    const absl::Status status = handler(engine);

    lock.lock();
    calls_.erase(&context);
    changed_.notify_all();
    return rpc::ToGrpcStatus(status);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Engine* engine_ = nullptr;
  bool closed_ = false;
  std::set<grpc::ServerContext*> calls_;
};

}  // namespace

std::unique_ptr<WorkerService> WorkerService::Create() {
  return std::make_unique<WorkerServiceImpl>();
}

}  // namespace lockstep
