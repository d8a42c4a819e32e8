#ifndef LOCKSTEP_OPS_DOORBELL_H_
#define LOCKSTEP_OPS_DOORBELL_H_

#include <atomic>
#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace lockstep::ops {

// Lets threads, or processes that share its memory, wait for a condition.
//
// A waiter spins briefly, since a peer on another core usually answers within
// microseconds, and then sleeps, since the peer may be waiting for this core.
class Doorbell {
 public:
  static constexpr std::chrono::nanoseconds kForever =
      std::chrono::nanoseconds::max();

  // Call it after making a waiter's condition true. It is cheap while nobody
  // sleeps.
  void Ring();

  // Returns false if `ready` is still false after `timeout`.
  bool WaitUntil(absl::FunctionRef<bool()> ready,
                 std::chrono::nanoseconds timeout = kForever);

 private:
  std::atomic<uint32_t> rings_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_DOORBELL_H_
