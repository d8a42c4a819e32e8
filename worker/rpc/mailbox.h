#ifndef LOCKSTEP_WORKER_RPC_MAILBOX_H_
#define LOCKSTEP_WORKER_RPC_MAILBOX_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

namespace lockstep {

// Hands items from threads that must not block to one thread that may.
// Thread-safe.
template <typename T>
class Mailbox {
 public:
  // `capacity` bounds the total weight of the items not yet taken.
  explicit Mailbox(size_t capacity = std::numeric_limits<size_t>::max())
      : capacity_(capacity) {}

  // False if the mailbox is closed. An item that does not fit closes it, so the
  // receiver never sees a gap. An empty mailbox takes an item of any weight.
  bool Push(T item, size_t weight = 1) {
    std::unique_lock lock(mutex_);
    if (!items_.empty() && weight_ + weight > capacity_) closed_ = true;
    if (closed_) return false;
    items_.push_back(std::move(item));
    weight_ += weight;
    lock.unlock();
    changed_.notify_one();
    return true;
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
    weight_ = 0;
    return std::exchange(items_, {});
  }

 private:
  bool HasNews() const { return closed_ || !items_.empty(); }

  const size_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<T> items_;
  size_t weight_ = 0;
  bool closed_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_RPC_MAILBOX_H_
