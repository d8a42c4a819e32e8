#ifndef LOCKSTEP_WORKER_RPC_WORKER_SERVICE_H_
#define LOCKSTEP_WORKER_RPC_WORKER_SERVICE_H_

#include <chrono>
#include <memory>
#include <stop_token>

#include "core/engine.h"
#include "protos/rpc/cluster_credentials.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace lockstep {

// lockstep.worker.v1.Worker over an Engine. Thread-safe. It must outlive the
// server that it is registered with.
class WorkerService {
 public:
  static std::unique_ptr<WorkerService> Create(
      rpc::ClusterCredentials credentials = {});
  virtual ~WorkerService() = default;

  virtual grpc::Service& grpc_service() = 0;

  // Calls wait until this gives them an engine, which must live until Close().
  // Tokens in the middle of an answer wait up to `stream_interval` for others.
  virtual void Open(Engine& engine,
                    std::chrono::milliseconds stream_interval) = 0;

  // Tells the routers that this replica will leave, and goes on serving.
  // Returns once no request is open, or at `stop`.
  virtual void Drain(const std::stop_token& stop) = 0;

  // Cancels the open calls and refuses later ones. Idempotent.
  virtual void HangUp() = 0;

  // As HangUp(), and waits for those calls to end.
  virtual void Close() = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_WORKER_SERVICE_H_
