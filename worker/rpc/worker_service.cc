#include "worker/rpc/worker_service.h"

#include <bit>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/status.h"
#include "worker/rpc/mailbox.h"
#include "worker/rpc/wire.h"

namespace lockstep {
namespace {

// What may wait for a reader. As much again may be in the writer's hands.
constexpr size_t kMaxQueuedOutputs = size_t{1} << 17;
constexpr size_t kMaxQueuedLogitsBytes = size_t{32} << 20;

using SessionStream =
    grpc::ServerReaderWriter<wire::SessionResponse, wire::SessionRequest>;
using LogitsStream = grpc::ServerWriter<wire::LogitsResponse>;

// One router's stream. The calling thread reads, and a second one writes, so a
// step costs the engine's thread one wake-up and no system call on a socket.
class SessionCall {
 public:
  SessionCall(grpc::ServerContext& context, SessionStream& stream)
      : context_(context), stream_(stream) {}

  absl::Status Run(Engine& engine) {
    wire::SessionResponse ready;
    *ready.mutable_info() = ToWire(engine.info());
    if (!stream_.Write(ready)) return absl::CancelledError();

    const std::jthread writer([this] { WriteSteps(); });
    absl::Status status = ReadCommands(*engine.OpenSession(
        [this](std::vector<EngineOutput> step) { Enqueue(std::move(step)); }));
    steps_.Close();
    return status;
  }

 private:
  using Tag = std::pair<uint64_t, uint32_t>;  // (request, attempt)

  absl::Status ReadCommands(EngineSession& session) {
    wire::SessionRequest message;
    while (stream_.Read(&message)) {
      for (const wire::Command& command : message.commands()) {
        const Tag tag{command.request(), command.attempt()};
        if (command.has_submit()) {
          ASSIGN_OR_RETURN(const RequestId id, Remember(tag));
          session.Submit(id, FromWire(command.submit()));
        } else if (!command.has_cancel()) {
          return Invalid("request %d: the command has no action", tag.first);
        } else if (const std::optional<RequestId> id = Forget(tag)) {
          session.Cancel(*id);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<RequestId> Remember(const Tag& tag) {
    const std::lock_guard lock(mutex_);
    if (!ids_.emplace(tag, next_id_).second) {
      return Invalid("attempt %d at request %d is already open", tag.second,
                     tag.first);
    }
    tags_.emplace(next_id_, tag);
    return next_id_++;
  }

  std::optional<RequestId> Forget(const Tag& tag) {
    const std::lock_guard lock(mutex_);
    const auto entry = ids_.extract(tag);
    if (entry.empty()) return std::nullopt;
    tags_.erase(entry.mapped());
    return entry.mapped();
  }

  // On the engine's thread.
  void Enqueue(std::vector<EngineOutput> step) {
    const size_t count = step.size();
    if (steps_.Push(std::move(step), count) || cut_off_) return;
    cut_off_ = true;
    LogWarning("cutting off a router that has stopped reading");
    context_.TryCancel();
  }

  void WriteSteps() {
    wire::SessionResponse message;
    for (auto steps = steps_.TakeAll(); !steps.empty();
         steps = steps_.TakeAll()) {
      for (const std::vector<EngineOutput>& step : steps) {
        Encode(step, message);
        // A failed write has ended the call, which the reader sees too.
        if (message.outputs_size() > 0) stream_.Write(message);
      }
    }
  }

  void Encode(const std::vector<EngineOutput>& step,
              wire::SessionResponse& message) {
    message.Clear();
    const std::lock_guard lock(mutex_);
    for (const EngineOutput& output : step) {
      const auto entry = tags_.find(output.id);
      if (entry == tags_.end()) continue;  // Cancelled meanwhile.
      wire::Output& encoded = *message.add_outputs();
      encoded = ToWire(output);
      encoded.set_request(entry->second.first);
      encoded.set_attempt(entry->second.second);
      if (output.ends_request()) {
        ids_.erase(entry->second);
        tags_.erase(entry);
      }
    }
  }

  grpc::ServerContext& context_;
  SessionStream& stream_;
  Mailbox<std::vector<EngineOutput>> steps_{kMaxQueuedOutputs};
  bool cut_off_ = false;  // Only the engine's thread touches it.

  std::mutex mutex_;  // Guards the open attempts, below.
  std::map<Tag, RequestId> ids_;
  std::map<RequestId, Tag> tags_;
  RequestId next_id_ = 0;
};

// One request whose logits are wanted. The engine cannot wait for a reader, so
// the request is cancelled when its logits pile up, and replayed once they have
// been sent.
class LogitsCall {
 public:
  LogitsCall(grpc::ServerContext& context, LogitsStream& stream,
             EngineRequest request)
      : context_(context), stream_(stream), request_(std::move(request)) {
    request_.want_logits = true;
  }

  absl::Status Run(Engine& engine) {
    while (true) {
      RETURN_IF_ERROR(RunAttempt(engine));
      if (finished_) return absl::OkStatus();
      LogDebug("replaying a Logits call whose reader fell behind at token %d",
               request_.generated.size());
    }
  }

 private:
  absl::Status RunAttempt(Engine& engine) {
    constexpr RequestId kId = 0;
    Mailbox<EngineOutput> outputs(kMaxQueuedLogitsBytes);
    EngineSession* running = nullptr;
    const std::unique_ptr<EngineSession> session =
        engine.OpenSession([&](std::vector<EngineOutput> step) {
          for (EngineOutput& output : step) {
            const size_t bytes = output.logits.size() * sizeof(float);
            if (!outputs.Push(std::move(output), bytes)) running->Cancel(kId);
          }
        });
    running = session.get();
    session->Submit(kId, request_);

    while (!finished_) {
      if (context_.IsCancelled()) return absl::CancelledError();
      if (!outputs.Await(kCancelCheckInterval)) continue;
      const std::vector<EngineOutput> taken = outputs.TakeAll();
      if (taken.empty()) break;
      for (const EngineOutput& output : taken) RETURN_IF_ERROR(Send(output));
    }
    return absl::OkStatus();
  }

  absl::Status Send(const EngineOutput& output) {
    static_assert(std::endian::native == std::endian::little);
    RETURN_IF_ERROR(output.status);
    // A replay finds its own first attempt in the cache, which does not count.
    if (!cached_tokens_) cached_tokens_ = output.cached_tokens;
    wire::LogitsResponse message;
    message.set_token(output.token);
    message.set_logits(output.logits.data(),
                       output.logits.size() * sizeof(float));
    message.set_cached_tokens(*cached_tokens_);
    message.set_finish_reason(ToWire(output.finish_reason));
    if (!stream_.Write(message)) return absl::CancelledError();
    request_.generated.push_back(output.token);
    finished_ = output.ends_request();
    return absl::OkStatus();
  }

  grpc::ServerContext& context_;
  LogitsStream& stream_;
  EngineRequest request_;
  std::optional<int> cached_tokens_;
  bool finished_ = false;
};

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
                       SessionStream* stream) override {
    return WithEngine(*context, [&](Engine& engine) {
      return SessionCall(*context, *stream).Run(engine);
    });
  }

  grpc::Status Logits(grpc::ServerContext* context,
                      const wire::LogitsRequest* request,
                      LogitsStream* stream) override {
    return WithEngine(*context, [&](Engine& engine) {
      return LogitsCall(*context, *stream, FromWire(request->request()))
          .Run(engine);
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
