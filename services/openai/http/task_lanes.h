#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_TASK_LANES_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_TASK_LANES_H_

#include <cstddef>
#include <functional>
#include <utility>

#include "core/logging.h"
#include "services/text/task_queue.h"

namespace lockstep::http {

// Runs tasks off the event loop, a thread for each size, so that none waits
// behind much larger ones. Thread-safe. Destroying it waits for its tasks.
class TaskLanes {
 public:
  // `bytes` is how much `task` handles.
  void Post(size_t bytes, std::function<void()> task) {
    // Bodies and open requests are limited already, so tasks count as nothing.
    CHECK(LaneFor(bytes).Post(0, std::move(task)));
  }

 private:
  static constexpr size_t kMaxOrdinaryBytes = 256 << 10;
  static constexpr size_t kMaxLargeBytes = 2 << 20;

  TaskQueue& LaneFor(size_t bytes) {
    if (bytes <= kMaxOrdinaryBytes) return ordinary_;
    return bytes <= kMaxLargeBytes ? large_ : huge_;
  }

  TaskQueue ordinary_{0};
  TaskQueue large_{0};
  TaskQueue huge_{0};
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_TASK_LANES_H_
