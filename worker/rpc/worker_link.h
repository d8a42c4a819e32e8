#ifndef LOCKSTEP_WORKER_RPC_WORKER_LINK_H_
#define LOCKSTEP_WORKER_RPC_WORKER_LINK_H_

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lockstep/worker/v1/worker.grpc.pb.h"
#include "protos/rpc/cluster_credentials.h"
#include "worker/rpc/multiplexer.h"
#include "worker/rpc/outbox.h"
#include "worker/rpc/session_stream.h"
#include "worker/rpc/wire.h"

namespace lockstep {

// One connection to a worker, from the attempt to make it to its end. Its two
// streams come and go together. Each has a thread that reads it and runs the
// sessions' callbacks, so a token passes no queue here, and one that writes.
//
// One thread calls Open(), and then either Serve() or Finish(). The writers
// share in owning it, so it must be owned by a std::shared_ptr.
class WorkerLink : public std::enable_shared_from_this<WorkerLink> {
 public:
  using OnReport = absl::FunctionRef<void(const wire::Report&)>;

  WorkerLink(const std::string& address,
             const rpc::ClusterCredentials& credentials);

  // Waits for the replica to load, and gives the first message of each stream.
  // False if the link ended first.
  bool Open(wire::SessionResponse& ready, wire::SessionResponse& bulk_ready);

  // Attaches `multiplexer`, calls `on_attached`, and carries requests until the
  // link ends or the worker is silent for `timeout`. Returns why, after which
  // no token is delivered. The caller detaches `multiplexer`, while this lives.
  absl::Status Serve(Multiplexer& multiplexer,
                     std::chrono::milliseconds timeout,
                     absl::FunctionRef<void()> on_attached, OnReport on_report);

  // Ends both calls, and returns why they ended.
  absl::Status Finish();

  // Any thread may call these two.

  // Asks for the text assets too. Cancelled if the link ends first.
  absl::Status Describe(wire::DescribeResponse& response);
  // The first reason that is an error counts.
  void End(const absl::Status& why = absl::OkStatus());

 private:
  std::future<absl::Status> StartWriters();
  void Write(SessionStream& stream, Outbox& commands);
  void ReadUntilLost(Multiplexer& multiplexer,
                     std::chrono::milliseconds timeout, OnReport on_report);
  absl::Status LetGo(std::future<absl::Status>& finished);

  const std::unique_ptr<wire::Worker::Stub> stub_;
  SessionStream tokens_;
  SessionStream bulk_;
  std::stop_source ended_;
  std::mutex mutex_;
  absl::Status reason_;  // Guarded by mutex_.

  Outbox outbox_;
  Outbox bulk_outbox_;
  std::mutex refusals_mutex_;
  Multiplexer* refusals_ = nullptr;  // Null once the link has been let go.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_WORKER_LINK_H_
