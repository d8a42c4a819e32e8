#ifndef LOCKSTEP_WORKER_RPC_LEADER_H_
#define LOCKSTEP_WORKER_RPC_LEADER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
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

  // Blocks until a step fails, a rank is lost or the engine is stuck for the
  // step timeout, and returns why. A stuck engine cannot be stopped: its thread
  // and memory are left for the end of the process, which should follow.
  absl::Status AwaitFailure();

  // Turns unready, tells the routers, and returns once no request is open, or
  // at `stop`. Requests that still come are served. Any thread may call it.
  void Drain(const std::stop_token& stop);

  // `watcher` is called, on a gRPC thread, when another rank asks for a drain.
  void WatchDrainRequests(std::function<void()> watcher);

  // Ends the routers' calls and tells the other ranks to stop. Idempotent. Any
  // thread may call it, once Start() has returned.
  void Stop();

 private:
  explicit Leader(const GroupOptions& group);

  void Fail(const absl::Status& failure);
  void TurnUnready();
  // Returns early, with false, if a failure comes first.
  bool AwaitStuckEngine();
  std::optional<int64_t> Turns();

  const GroupOptions options_;
  Mailbox<absl::Status> failures_;
  const std::unique_ptr<WorkerService> service_;
  std::unique_ptr<RankGroupService> group_;
  std::unique_ptr<rpc::Server> server_;
  bool computes_on_cpu_ = false;
  std::atomic<bool> stuck_ = false;

  std::mutex mutex_;
  bool leaving_ = false;
  std::unique_ptr<Engine> engine_;
  std::once_flag stopped_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_LEADER_H_
