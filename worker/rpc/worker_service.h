#ifndef LOCKSTEP_WORKER_RPC_WORKER_SERVICE_H_
#define LOCKSTEP_WORKER_RPC_WORKER_SERVICE_H_

#include <memory>

#include "core/engine.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace lockstep {

// lockstep.worker.v1.Worker over an Engine. Thread-safe. It must outlive the
// server that it is registered with.
class WorkerService {
 public:
  static std::unique_ptr<WorkerService> Create();
  virtual ~WorkerService() = default;

  virtual grpc::Service& grpc_service() = 0;

  // Calls wait until this gives them an engine, which must live until Close().
  virtual void Open(Engine& engine) = 0;

  // Cancels the open calls, waits for them, and refuses later ones. Idempotent.
  virtual void Close() = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_WORKER_SERVICE_H_
