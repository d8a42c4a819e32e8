#include "ops/doorbell.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>

namespace lockstep::ops {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

// A few microseconds.
constexpr int kBusySpins = 100;
// Longer than the gaps within and between steps, because waking an idle core
// takes tens of microseconds. Meanwhile any other runnable thread may have it.
constexpr nanoseconds kYieldTime = std::chrono::microseconds(500);
constexpr nanoseconds kLongestSleep = std::chrono::milliseconds(999);

void RelaxCore() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void Doorbell::Ring() {
  // Pairs with the fence below: either the waiter sees the condition, or this
  // sees the waiter.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (sleepers_.load(std::memory_order_relaxed) == 0) return;
  ++rings_;
  syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

bool Doorbell::WaitUntil(absl::FunctionRef<bool()> ready, nanoseconds timeout) {
  for (int spin = 0; spin < kBusySpins; ++spin) {
    if (ready()) return true;
    RelaxCore();
  }
  const Clock::time_point start = Clock::now();
  while (Clock::now() - start < kYieldTime) {
    if (ready()) return true;
    sched_yield();
  }

  ++sleepers_;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  bool is_ready = false;
  for (nanoseconds left = timeout; true;) {
    const uint32_t rings = rings_;
    is_ready = ready();
    if (is_ready || left <= nanoseconds::zero()) break;
    const nanoseconds nap = std::min(left, kLongestSleep);
    const timespec nap_time = {.tv_sec = 0, .tv_nsec = nap.count()};
    const Clock::time_point asleep = Clock::now();
    syscall(SYS_futex, &rings_, FUTEX_WAIT, rings, &nap_time, nullptr, 0);
    // Time that this process spent suspended, as by Ctrl-Z, is no peer's fault.
    left -= std::min<nanoseconds>(Clock::now() - asleep, nap);
  }
  --sleepers_;
  return is_ready;
}

}  // namespace lockstep::ops
