#ifndef LOCKSTEP_WORKER_RPC_MAILBOX_H_
#define LOCKSTEP_WORKER_RPC_MAILBOX_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

namespace lockstep {

// Hands items from threads that must not block to one thread that may.
// Thread-safe.
template <typename T>
class Mailbox {
 public:
  // A closed mailbox drops what it is given.
  void Push(T item) {
    std::unique_lock lock(mutex_);
    if (!closed_) items_.push_back(std::move(item));
    lock.unlock();
    changed_.notify_one();
  }

  // Refuses further items. Those already here can still be taken.
  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  // Whether TakeAll() would now return at once.
  bool Await(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, timeout, [this] { return HasNews(); });
  }

  // Waits for an item and takes all, oldest first. None means closed.
  std::vector<T> TakeAll() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return HasNews(); });
    return std::exchange(items_, {});
  }

 private:
  bool HasNews() const { return closed_ || !items_.empty(); }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<T> items_;
  bool closed_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_MAILBOX_H_
