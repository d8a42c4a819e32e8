#ifndef LOCKSTEP_TESTS_WORKER_RPC_CONNECT_TO_WORKER_H_
#define LOCKSTEP_TESTS_WORKER_RPC_CONNECT_TO_WORKER_H_

#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "worker/rpc/remote_engine.h"

namespace lockstep::testing {

// Waits for the worker to listen and to load.
inline absl::StatusOr<std::unique_ptr<RemoteEngine>> ConnectToWorker(
    const std::string& address, std::chrono::steady_clock::time_point deadline,
    const LinkOptions& options = {}) {
  std::unique_ptr<RemoteEngine> engine = RemoteEngine::Open(address, options);
  while (engine->state() == ReplicaState::kConnecting) {
    absl::Status trouble = engine->trouble();
    if (NeedsAnOperator(trouble)) return trouble;
    if (std::chrono::steady_clock::now() >= deadline) {
      return Error(absl::StatusCode::kDeadlineExceeded,
                   "no worker at %s became ready in time: %s", address,
                   trouble.ToString());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return engine;
}

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_WORKER_RPC_CONNECT_TO_WORKER_H_
