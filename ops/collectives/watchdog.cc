#include "ops/collectives/watchdog.h"

#include <cstdlib>
#include <future>
#include <optional>
#include <utility>

#include "core/logging.h"
#include "core/pause.h"
#include "core/status_macros.h"

namespace lockstep::ops {
namespace {

using std::chrono::milliseconds;

// Time is counted in ticks, so that none passes while the process is suspended.
constexpr milliseconds kTick(50);
// A thread that is not stuck has this long to notice a failure by itself.
constexpr milliseconds kGrace(500);

}  // namespace

Watchdog::Watchdog(HostCommunicator& host, milliseconds patience,
                   milliseconds abort_timeout, std::function<void()> abort)
    : host_(host),
      patience_(patience),
      abort_timeout_(abort_timeout),
      abort_(std::move(abort)),
      thread_([this](const std::stop_token& stop) {
        Watch(stop);
        Abort();
      }) {
  // A rank that freezes before that thread has run must be known by its pulse.
  host_.Pulse();
}

void Watchdog::Finish() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::Watch(const std::stop_token& stop) {
  milliseconds silent_for(0);
  milliseconds failed_for(0);
  while (failed_for < kGrace && !stop.stop_requested()) {
    host_.Pulse();
    // First, so that a new patience does not apply to an old silence.
    const milliseconds patience = patience_;
    silent_for = fed_.exchange(false) ? milliseconds(0) : silent_for + kTick;
    if (!host_.Health().ok()) {
      failed_for += kTick;
    } else if (silent_for >= patience + kGrace) {
      host_.TimeOut(std::nullopt).IgnoreError();
    }
    PauseUnlessStopped(kTick, stop);
  }
}

void Watchdog::Abort() {
  // Aborted collectives end with wrong data, which no rank may then trust.
  host_.Abort(Error(absl::StatusCode::kUnavailable,
                    "rank %d has left its group", host_.rank()));
  const std::future<void> aborted = std::async(std::launch::async, abort_);
  for (milliseconds waited(0); waited < abort_timeout_; waited += kTick) {
    if (aborted.wait_for(kTick) == std::future_status::ready) return;
  }
  LogError("%s; exiting, since the GPU's collectives did not end within %g s",
           host_.Health().message(),
           std::chrono::duration<double>(abort_timeout_).count());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace lockstep::ops
