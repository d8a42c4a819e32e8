#ifndef LOCKSTEP_OPS_STREAM_H_
#define LOCKSTEP_OPS_STREAM_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// A place in the stream that made it, which must outlive it.
class Event {
 public:
  virtual ~Event() = default;

  // Moves it to behind all the work that was issued so far.
  virtual absl::Status Record() = 0;

  // Whether the work before it is done. True if it was never recorded.
  virtual absl::StatusOr<bool> Reached() = 0;

  // Waits for that, without a deadline. Where the work includes a collective,
  // use Communicator::Await() instead.
  virtual absl::Status Wait() = 0;
};

// Recorded work of the stream that made it, which must outlive it. It keeps the
// addresses and geometries of the recording, and reads that memory afresh.
class Graph {
 public:
  virtual ~Graph() = default;

  // Issues the work again, for about the cost of one call.
  virtual absl::Status Launch() = 0;
};

// A queue of work on a device. Operators and copies run in the order in which
// they were issued, perhaps after their call has returned. Thread-compatible.
class Stream {
 public:
  virtual ~Stream() = default;

  // The view is dense and as long as the span. The host memory must be left
  // alone until the copy has run. Unless it is from Device::AllocateHost(), the
  // call may wait for the work before it.
  virtual absl::Status CopyToDevice(std::span<const std::byte> from,
                                    const View& to) = 0;
  virtual absl::Status CopyToHost(const ConstView& from,
                                  std::span<std::byte> to) = 0;

  // Waits for all the work that was issued, as Event::Wait() does.
  virtual absl::Status Synchronize() = 0;

  virtual absl::StatusOr<std::unique_ptr<Event>> NewEvent() = 0;

  // Records, and does not run, the work that `issue` puts on this stream.
  // `issue` may neither allocate nor wait, so run it once before. Only for an
  // asynchronous device.
  virtual absl::StatusOr<std::unique_ptr<Graph>> Capture(
      absl::FunctionRef<absl::Status()> issue) = 0;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_STREAM_H_
