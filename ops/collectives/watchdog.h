#ifndef LOCKSTEP_OPS_COLLECTIVES_WATCHDOG_H_
#define LOCKSTEP_OPS_COLLECTIVES_WATCHDOG_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <stop_token>
#include <thread>

#include "ops/collectives/host_communicator.h"

namespace lockstep::ops {

// Ends a device's collectives, even if the rank's own thread cannot.
//
// Almost any call of a GPU's runtime may block behind a collective whose peer
// is gone, and none takes a deadline. So a thread stands by. It fails the group
// when the rank has been silent for longer than `patience`, and calls `abort`
// soon after the group has failed for any reason.
class Watchdog {
 public:
  // `abort` is called once, on another thread, and only after `host` has
  // failed. If it takes longer than `abort_timeout`, the process exits: nothing
  // else can free the device then.
  Watchdog(HostCommunicator& host, std::chrono::milliseconds patience,
           std::chrono::milliseconds abort_timeout,
           std::function<void()> abort);

  // Says that the rank's thread is not stuck.
  void Feed() { fed_.store(true, std::memory_order_relaxed); }

  // Feeds it too.
  void SetPatience(std::chrono::milliseconds patience) {
    Feed();
    patience_ = patience;
  }

  // Leaves the group, which fails it, and waits for `abort`. Idempotent, and
  // implied by destruction.
  void Finish();

 private:
  void Watch(const std::stop_token& stop);
  void Abort();

  HostCommunicator& host_;
  std::atomic<std::chrono::milliseconds> patience_;
  const std::chrono::milliseconds abort_timeout_;
  const std::function<void()> abort_;
  std::atomic<bool> fed_ = false;
  std::jthread thread_;  // Last: it uses all of the above.
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_WATCHDOG_H_
