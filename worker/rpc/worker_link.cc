#include "worker/rpc/worker_link.h"

#include <thread>
#include <utility>

#include "core/status_macros.h"
#include "grpcpp/channel.h"
#include "protos/rpc/endpoint.h"
#include "protos/rpc/status.h"

namespace lockstep {
namespace {

// TCP tries ever more rarely, so a new attempt finds a mended link sooner.
constexpr std::chrono::seconds kWorkerConnectTimeout{5};
constexpr std::chrono::seconds kDescribeTimeout{60};
// A writer that takes longer to end is stuck on a full socket.
constexpr std::chrono::milliseconds kWriterPatience{200};

}  // namespace

WorkerLink::WorkerLink(const std::string& address,
                       const rpc::ClusterCredentials& credentials)
    : stub_(wire::Worker::NewStub(rpc::MakeChannel(
          address, {.cluster = credentials,
                    .connect_timeout = kWorkerConnectTimeout}))) {}

bool WorkerLink::Open(wire::SessionResponse& ready,
                      wire::SessionResponse& bulk_ready) {
  return tokens_.Open(*stub_, SessionStream::Kind::kTokens, ready) &&
         bulk_.Open(*stub_, SessionStream::Kind::kBulk, bulk_ready);
}

absl::Status WorkerLink::Serve(Multiplexer& multiplexer,
                               std::chrono::milliseconds timeout,
                               absl::FunctionRef<void()> on_attached,
                               OnReport on_report) {
  refusals_ = &multiplexer;
  std::future<absl::Status> finished = StartWriters();
  multiplexer.Attach(outbox_, bulk_outbox_);
  on_attached();
  ReadUntilLost(multiplexer, timeout, on_report);
  return LetGo(finished);
}

// Each stream's end cancels the other, which is not the news.
absl::Status WorkerLink::Finish() {
  const absl::Status first = tokens_.Finish();
  const absl::Status second = bulk_.Finish();
  const std::lock_guard lock(mutex_);
  reason_.Update(absl::IsCancelled(first) && !second.ok() ? second : first);
  return reason_;
}

absl::Status WorkerLink::Describe(wire::DescribeResponse& response) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kDescribeTimeout);
  const std::stop_callback cancel(ended_.get_token(),
                                  [&context] { context.TryCancel(); });
  wire::DescribeRequest request;
  request.set_with_text_assets(true);
  return rpc::FromGrpcStatus(stub_->Describe(&context, request, &response));
}

void WorkerLink::End(const absl::Status& why) {
  {
    const std::lock_guard lock(mutex_);
    reason_.Update(why);
  }
  ended_.request_stop();
  tokens_.Cancel();
  bulk_.Cancel();
}

// The writers may outlive the link's other owners, stuck on the socket of a
// frozen worker. Once the link has been let go and they have ended, the result
// says why the calls ended.
std::future<absl::Status> WorkerLink::StartWriters() {
  std::packaged_task<absl::Status()> write([link = shared_from_this()] {
    {
      const std::jthread bulk_writer(
          [&] { link->Write(link->bulk_, link->bulk_outbox_); });
      link->Write(link->tokens_, link->outbox_);
    }
    // A call may be finished only once nothing writes to it.
    return link->Finish();
  });
  std::future<absl::Status> finished = write.get_future();
  std::thread(std::move(write)).detach();
  return finished;
}

void WorkerLink::Write(SessionStream& stream, Outbox& commands) {
  stream.WriteCommands(commands, [this](EngineOutput refusal) {
    const std::lock_guard lock(refusals_mutex_);
    if (refusals_ != nullptr) refusals_->Deliver({std::move(refusal)});
  });
}

void WorkerLink::ReadUntilLost(Multiplexer& multiplexer,
                               std::chrono::milliseconds timeout,
                               OnReport on_report) {
  const std::jthread watchdog([&] {
    if (!tokens_.AwaitSilence(timeout, ended_.get_token())) return;
    End(Error(absl::StatusCode::kUnavailable,
              "silent for %g s; see --worker-timeout",
              std::chrono::duration<double>(timeout).count()));
  });
  const std::jthread bulk_reader(
      [&] { End(bulk_.ReadOutputs(multiplexer, [](const wire::Report&) {})); });
  End(tokens_.ReadOutputs(multiplexer, on_report));
}

// Returns why the link ended. Nothing may read from it any more.
absl::Status WorkerLink::LetGo(std::future<absl::Status>& finished) {
  outbox_.Close();
  bulk_outbox_.Close();
  {
    const std::lock_guard lock(refusals_mutex_);
    refusals_ = nullptr;
  }
  if (finished.wait_for(kWriterPatience) == std::future_status::ready) {
    return finished.get();
  }
  const std::lock_guard lock(mutex_);
  return reason_;
}

}  // namespace lockstep
