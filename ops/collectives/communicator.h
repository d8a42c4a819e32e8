#ifndef LOCKSTEP_OPS_COLLECTIVES_COMMUNICATOR_H_
#define LOCKSTEP_OPS_COLLECTIVES_COMMUNICATOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "ops/handle.h"
#include "ops/partition.h"
#include "ops/stream.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// One rank's end of a tensor-parallel group. Gathers move bytes and never add,
// so the group's size cannot change their results.
//
// All ranks make the same calls in the same order, each from one thread. No
// wait is unbounded, and once a call has failed on any rank, calls fail on all.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Each rank has filled the columns of `matrix` that `columns` gives it.
  // Afterwards every rank has them all.
  virtual absl::Status GatherColumns(const Handle& handle,
                                     const Partition& columns,
                                     const View& matrix) = 0;

  // Row i of `matrix` was filled by the rank to which `key_owners` gives the
  // int32 `keys[i]`. Afterwards every rank has all rows.
  virtual absl::Status GatherRows(const Handle& handle,
                                  const Partition& key_owners,
                                  const ConstView& keys,
                                  const View& matrix) = 0;

  // Replaces the dense f32 `matrix` with its sum over the ranks. All ranks get
  // equal bits, but which bits may depend on the group and on the matrix's
  // size, so this is only for `--numerics fast`.
  virtual absl::Status AllReduce(const Handle& handle, const View& matrix) = 0;

  // Replaces `words`, in host memory, with those of rank 0.
  virtual absl::Status Broadcast(std::vector<int32_t>& words) = 0;

  // Waits until `event`, which may follow collectives, is reached. It fails
  // instead when the group does, or when the wait passes the group's timeout.
  virtual absl::Status Await(Event& event) { return event.Wait(); }

  // Ends the collectives that the device still holds, so that its memory can be
  // freed. All ranks call it last, once the graphs that captured them are
  // destroyed. In a group that has not failed it may wait for the others.
  virtual void Close() {}

  // Fails the current and all later calls, on every rank, with Unavailable and
  // the first `reason` given. Thread-safe.
  virtual void Abort(const absl::Status& reason) = 0;

  // OK until the group has failed, and then why. Cheap, and thread-safe.
  virtual absl::Status Health() const = 0;
};

// The communicator of a group of one, whose collectives have nothing to move.
std::unique_ptr<Communicator> NewSoloCommunicator();

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_COMMUNICATOR_H_
