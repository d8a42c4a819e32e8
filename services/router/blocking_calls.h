#ifndef LOCKSTEP_SERVICES_ROUTER_BLOCKING_CALLS_H_
#define LOCKSTEP_SERVICES_ROUTER_BLOCKING_CALLS_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "services/text/pending.h"

namespace lockstep {

// Runs calls that block, in order, on a fixed number of threads. Thread-safe.
// Destroying it waits for the running calls, so cancel all of them first.
class BlockingCalls {
 public:
  // More are refused with ResourceExhausted.
  static constexpr size_t kMaxWaiting = 64;

  explicit BlockingCalls(int threads);

  // Cancelling the result drops `call` if it waits, and else sets its `stop`.
  template <typename T>
  Pending<T> Start(
      std::function<absl::StatusOr<T>(const std::stop_token& stop)> call) {
    const auto slot = std::make_shared<ResultSlot<T>>();
    const std::stop_source source;
    slot->OnCancel([source] { source.request_stop(); });
    const std::stop_token stop = source.get_token();
    const absl::Status posted =
        Post({stop,
              [slot, stop, call = std::move(call)] { slot->Set(call(stop)); }});
    if (!posted.ok()) slot->Set(posted);
    return Pending<T>(slot);
  }

 private:
  struct Task {
    std::stop_token stop;
    std::function<void()> run;
  };

  absl::Status Post(Task task);
  void Work(const std::stop_token& closing);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Task> waiting_;
  std::vector<std::jthread> threads_;  // Last, since they use the rest.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_BLOCKING_CALLS_H_
