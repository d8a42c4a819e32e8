#ifndef LOCKSTEP_OPS_NATIVE_CPU_THREAD_POOL_H_
#define LOCKSTEP_OPS_NATIVE_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ops/doorbell.h"

namespace lockstep::ops::cpu {

// Runs loops on persistent threads. Thread-compatible.
class ThreadPool {
 public:
  // `thread` is below threads(), and no two running tasks share one.
  using Task = absl::FunctionRef<void(int64_t index, int thread)>;

  // The caller of Run() counts as one of `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  // Runs `task` for each index below `count`, and waits for them all. Threads
  // claim indices in order as they come free, so a helper that has lost its
  // core between tasks delays nobody.
  void Run(int64_t count, Task task);

 private:
  void RunUnclaimedTasks(int thread);

  // Written only while no task is claimed.
  const Task* task_ = nullptr;
  int64_t count_ = 0;

  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  std::atomic<bool> stopping_ = false;
  Doorbell started_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  Doorbell finished_;
  std::vector<std::jthread> helpers_;  // Last, so they are joined first.
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_THREAD_POOL_H_
