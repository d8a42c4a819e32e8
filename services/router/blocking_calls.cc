#include "services/router/blocking_calls.h"

#include "core/status_macros.h"

namespace lockstep {

BlockingCalls::BlockingCalls(int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back(
        [this](const std::stop_token& closing) { Work(closing); });
  }
}

absl::Status BlockingCalls::Post(Task task) {
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_,
                [](const Task& other) { return other.stop.stop_requested(); });
  if (waiting_.size() >= kMaxWaiting) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "%d calls of this method are waiting already; try again",
                 kMaxWaiting);
  }
  waiting_.push_back(std::move(task));
  posted_.notify_one();
  return absl::OkStatus();
}

void BlockingCalls::Work(const std::stop_token& closing) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!posted_.wait(lock, closing, [this] { return !waiting_.empty(); })) {
      return;
    }
    const Task task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    if (!task.stop.stop_requested()) task.run();
  }
}

}  // namespace lockstep
