#ifndef LOCKSTEP_OPS_COLLECTIVES_HOST_COMMUNICATOR_H_
#define LOCKSTEP_OPS_COLLECTIVES_HOST_COMMUNICATOR_H_

#include <chrono>
#include <optional>

#include "absl/status/status.h"
#include "ops/collectives/communicator.h"

namespace lockstep::ops {

// Its collectives work on host memory. A device's communicator builds on it.
class HostCommunicator : public Communicator {
 public:
  // How long any rank waits for another.
  virtual std::chrono::milliseconds timeout() const = 0;

  // Shows that this process still runs. A rank that waits for its device is
  // late through no fault of its own, and pulses tell it from a frozen one.
  // Thread-safe.
  virtual void Pulse() = 0;

  // Fails the group because a wait has lasted timeout(), and returns why. It
  // blames a rank whose pulses have stopped, or else `suspect`. Thread-safe.
  virtual absl::Status TimeOut(std::optional<int> suspect) = 0;

 protected:
  // What TimeOut() says of the rank that it blames.
  absl::Status NoAnswerFrom(std::optional<int> peer) const;
  absl::Status DisagreementWith(int peer) const;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_HOST_COMMUNICATOR_H_
