#ifndef LOCKSTEP_WORKER_RPC_LEADER_H_
#define LOCKSTEP_WORKER_RPC_LEADER_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "protos/rpc/endpoint.h"
#include "worker/engine_options.h"
#include "worker/rpc/group_options.h"
#include "worker/rpc/mailbox.h"
#include "worker/rpc/rank_group.h"
#include "worker/rpc/worker_service.h"

namespace lockstep {

// Rank 0 of a replica: its port, its group and its engine.
class Leader {
 public:
  // Opens the port. Routers and ranks that call now wait for Start().
  static absl::StatusOr<std::unique_ptr<Leader>> Listen(
      const std::string& address, const GroupOptions& group);
  ~Leader();

  // With the bound port in it.
  const std::string& address() const { return server_->address(); }

  // Loads the shard, waits for the other ranks, and turns healthy. Call it
  // once.
  absl::Status Start(const EngineOptions& options);

  // Blocks until a step fails or a rank is lost, and returns why.
  absl::Status AwaitFailure();

  // Ends the routers' calls and tells the other ranks to stop. Idempotent. Any
  // thread may call it, once Start() has returned.
  void Stop();

 private:
  explicit Leader(const GroupOptions& group);

  const int size_;
  Mailbox<absl::Status> failures_;
  const std::unique_ptr<RankGroupService> group_;
  const std::unique_ptr<WorkerService> service_;
  std::unique_ptr<rpc::Server> server_;
  std::unique_ptr<Engine> engine_;
  std::once_flag stopped_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_LEADER_H_
