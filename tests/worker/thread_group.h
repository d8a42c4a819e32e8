#ifndef LOCKSTEP_TESTS_WORKER_THREAD_GROUP_H_
#define LOCKSTEP_TESTS_WORKER_THREAD_GROUP_H_

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "ops/collectives/shared_memory.h"
#include "tests/support/status_matchers.h"
#include "worker/local_engine.h"

namespace lockstep::testing {

// The engine of a group whose other ranks are threads.
class ThreadGroup {
 public:
  ThreadGroup(const EngineOptions& options, int size)
      : leader_(ops::CreateSharedMemoryGroup(size, std::chrono::minutes(2))
                    .value()) {
    for (int rank = 1; rank < size; ++rank) {
      followers_.emplace_back([this, options, rank, size] {
        const auto peer =
            ops::JoinSharedMemoryGroup(leader_.ticket, rank).value();
        EXPECT_OK(Shard::Load(options, rank, size).value()->Follow(*peer));
      });
    }
    engine_ = StartLocalEngine(
        Shard::Load(options, 0, size).value(), *leader_.communicator,
        [](const absl::Status& status) { ADD_FAILURE() << status; });
  }

  Engine& engine() { return *engine_; }

 private:
  ops::SharedMemoryLeader leader_;
  std::vector<std::jthread> followers_;
  std::unique_ptr<Engine> engine_;  // Last, so that it dismisses them first.
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_WORKER_THREAD_GROUP_H_
