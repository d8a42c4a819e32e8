#ifndef LOCKSTEP_SERVICES_TEXT_PENDING_H_
#define LOCKSTEP_SERVICES_TEXT_PENDING_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

namespace lockstep {

// Where work that runs elsewhere leaves its one result. Thread-safe. No
// callback runs under its lock.
template <typename T>
class ResultSlot {
 public:
  // The first result stands. May run the reader's callback.
  void Set(absl::StatusOr<T> result) {
    std::unique_lock lock(mutex_);
    if (!result_ && !cancelled_) Settle(std::move(result), lock);
  }

  // `cancel` stops the work. It runs at once if the slot has been cancelled,
  // and is dropped when a result is set.
  void OnCancel(std::function<void()> cancel) {
    std::unique_lock lock(mutex_);
    if (cancelled_) {
      lock.unlock();
      cancel();
    } else if (!result_) {
      cancel_ = std::move(cancel);
    }
  }

  // Keeps `lease` in place of the last, until the reader lets go.
  void Hold(std::shared_ptr<void> lease) {
    const std::lock_guard lock(mutex_);
    lease_.swap(lease);
  }

  bool ended() const {
    const std::lock_guard lock(mutex_);
    return result_ || cancelled_;
  }

 private:
  template <typename>
  friend class Pending;

  // The work is stopped, and so accounted for, before the reader can tell.
  void Cancel() {
    std::unique_lock lock(mutex_);
    if (result_ || std::exchange(cancelled_, true)) return;
    const std::function<void()> cancel = std::exchange(cancel_, nullptr);
    lock.unlock();
    if (cancel) cancel();
    lock.lock();
    Settle(absl::CancelledError("the call was cancelled"), lock);
  }

  // Releases `lock`.
  void Settle(absl::StatusOr<T> result, std::unique_lock<std::mutex>& lock) {
    result_ = std::move(result);
    const std::function<void()> dropped = std::exchange(cancel_, nullptr);
    const std::function<void()> on_ready = std::exchange(on_ready_, nullptr);
    settled_.notify_all();
    lock.unlock();
    if (on_ready) on_ready();
  }

  mutable std::mutex mutex_;
  std::condition_variable settled_;
  std::optional<absl::StatusOr<T>> result_;
  bool cancelled_ = false;
  std::function<void()> cancel_;
  std::function<void()> on_ready_;
  std::shared_ptr<void> lease_;
};

// A result that is on its way. One thread reads it; any may Cancel(). It may
// outlive its model, and destroying it cancels the work. A large result counts
// against the server's limit until then.
template <typename T>
class Pending {
 public:
  explicit Pending(std::shared_ptr<ResultSlot<T>> slot)
      : slot_(std::move(slot)) {}
  Pending(Pending&&) noexcept = default;
  ~Pending() {
    if (slot_ == nullptr) return;
    OnReady(nullptr);
    Cancel();
    slot_->Hold(nullptr);
  }

  // As TokenStream::OnReady(): calls `callback` once Take() would not block.
  void OnReady(std::function<void()> callback) {
    std::unique_lock lock(slot_->mutex_);
    if (!slot_->result_) {
      slot_->on_ready_.swap(callback);
      return;
    }
    lock.unlock();
    if (callback) callback();
  }

  // Waits for the result, and moves it out. Call it once.
  absl::StatusOr<T> Take() {
    std::unique_lock lock(slot_->mutex_);
    slot_->settled_.wait(lock, [this] { return slot_->result_.has_value(); });
    return std::move(slot_->result_).value();
  }

  // Unless there is a result, it stops the work and gives Cancelled.
  void Cancel() {
    // The reader's callback may destroy this object.
    const std::shared_ptr<ResultSlot<T>> slot = slot_;
    slot->Cancel();
  }

 private:
  std::shared_ptr<ResultSlot<T>> slot_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_PENDING_H_
