#include "services/text/task_queue.h"

#include <utility>

namespace lockstep {

TaskQueue::TaskQueue(size_t max_waiting_bytes)
    : free_bytes_(max_waiting_bytes), thread_([this] {
        while (const std::function<void()> task = WaitForTask()) task();
      }) {}

TaskQueue::~TaskQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

bool TaskQueue::Post(size_t bytes, std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    if (bytes > free_bytes_) return false;
    free_bytes_ -= bytes;
    waiting_.push_back({bytes, std::move(task)});
  }
  changed_.notify_one();
  return true;
}

std::function<void()> TaskQueue::WaitForTask() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
  if (waiting_.empty()) return nullptr;
  Waiting next = std::move(waiting_.front());
  waiting_.pop_front();
  free_bytes_ += next.bytes;
  return std::move(next.task);
}

}  // namespace lockstep
