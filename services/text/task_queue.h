#ifndef LOCKSTEP_SERVICES_TEXT_TASK_QUEUE_H_
#define LOCKSTEP_SERVICES_TEXT_TASK_QUEUE_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace lockstep {

// Runs tasks in order on a thread of its own. Thread-safe. Destroying it waits
// for the tasks that it accepted.
class TaskQueue {
 public:
  // Bounds the memory that waiting tasks hold.
  explicit TaskQueue(size_t max_waiting_bytes);
  ~TaskQueue();

  // False if a task that holds `bytes` does not fit. Never blocks.
  [[nodiscard]] bool Post(size_t bytes, std::function<void()> task);

 private:
  struct Waiting {
    size_t bytes;
    std::function<void()> task;
  };

  // Empty once the queue is stopping and has no more.
  std::function<void()> WaitForTask();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Waiting> waiting_;
  size_t free_bytes_;
  bool stopping_ = false;
  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_TASK_QUEUE_H_
