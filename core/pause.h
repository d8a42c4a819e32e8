#ifndef LOCKSTEP_CORE_PAUSE_H_
#define LOCKSTEP_CORE_PAUSE_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace lockstep {

// Sleeps for `time`. False, and early, if a stop is requested.
inline bool PauseUnlessStopped(std::chrono::milliseconds time,
                               const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time,
                                         [] { return false; });
  return !stop.stop_requested();
}

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_PAUSE_H_
