#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_RUNNER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_RUNNER_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"
#include "services/text/bulk_budget.h"
#include "services/text/dispatcher.h"
#include "services/text/request_builder.h"
#include "services/text/request_ledger.h"
#include "services/text/request_meter.h"
#include "services/text/task_queue.h"

namespace lockstep {

// All that a model holds until it is closed: its engine, its tokenizer, and the
// threads that tokenize. Thread-safe. Destroying it fails the work that is left
// with ModelClosedError().
class RequestRunner {
 public:
  struct Task {
    // Runs on a tokenizing thread.
    std::function<absl::Status(RequestRunner&)> work;
    // Gets the error of `work`, or the reason why that never ran.
    std::function<void(const absl::Status&)> fail;
    bool decodes_images = false;
  };

  struct Request {
    PreparedRequest prepared;
    OpenRequest open;
    Dispatcher::TakeBulk take_bulk;
  };

  RequestRunner(std::shared_ptr<Engine> engine, RequestBuilder builder);
  ~RequestRunner();

  // Queues a task that holds `bytes`. It never blocks, and calls nothing of the
  // task: an error is the caller's to deliver.
  absl::Status Post(size_t bytes, Task task);

  // The rest is for tasks.

  const RequestBuilder& builder() const { return builder_; }
  // An error once a long task should give up.
  absl::Status CheckOpen() const;

  // Charges the bulk results that depend on the prompts' lengths, and hands all
  // the requests of one call to the engine together, or none.
  absl::Status Start(std::vector<Request> requests,
                     const BulkBudget::Account& account,
                     RequestMeter::Clock::time_point arrival);

 private:
  absl::Status ChargeBulk(const std::vector<Request>& requests,
                          const BulkBudget::Account& account) const;

  const std::shared_ptr<Engine> engine_;
  const RequestBuilder builder_;
  const std::shared_ptr<Dispatcher> dispatcher_;
  std::atomic<bool> closed_ = false;
  // Tokenizing stays off the callers' threads and the engine's, and a short
  // prompt never waits behind a long one, nor either behind an image. One image
  // is decoded at a time, which bounds that memory. Last, since tasks use the
  // rest.
  TaskQueue short_inputs_;
  TaskQueue long_inputs_;
  std::optional<TaskQueue> image_inputs_;  // If the model takes images.
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_RUNNER_H_
