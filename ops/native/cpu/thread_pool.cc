#include "ops/native/cpu/thread_pool.h"

namespace lockstep::ops::cpu {

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) {
    helpers_.emplace_back([this, thread] {
      while (!stopping_) {
        started_.WaitUntil([this] { return unclaimed_ > 0 || stopping_; });
        RunUnclaimedTasks(thread);
      }
    });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  started_.Ring();
}

void ThreadPool::Run(int64_t count, Task task) {
  if (count <= 1 || helpers_.empty()) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_.store(count, std::memory_order_release);
  started_.Ring();
  RunUnclaimedTasks(0);
  finished_.WaitUntil([this] { return unfinished_ == 0; });
}

void ThreadPool::RunUnclaimedTasks(int thread) {
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    (*task_)(count_ - left, thread);
    if (--unfinished_ == 0) finished_.Ring();
  }
}

}  // namespace lockstep::ops::cpu
