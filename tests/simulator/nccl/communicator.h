#ifndef LOCKSTEP_TESTS_SIMULATOR_NCCL_COMMUNICATOR_H_
#define LOCKSTEP_TESTS_SIMULATOR_NCCL_COMMUNICATOR_H_

#include <nccl.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "tests/simulator/nccl/collective.h"

namespace lockstep::simulator::nccl {

// Makes `reason` the process's last error, and returns `result`.
ncclResult_t Refuse(ncclResult_t result, const std::string& reason);
std::string LastError();

// The arguments of a collective.
struct Request {
  Action action = Action::kGather;
  const void* from = nullptr;
  void* to = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclInt8;
  cudaStream_t stream = nullptr;
};

// What an ncclComm_t stands for. Unless it is blocking, a call does its work as
// late as NCCL's manual allows: at the second Poll(). Thread-compatible.
class Communicator {
 public:
  Communicator(int gpu, bool blocking) : gpu_(gpu), blocking_(blocking) {}

  ncclResult_t Join(const Ticket& ticket, int rank, int ranks);
  ncclResult_t Issue(const Request& request);
  ncclResult_t Poll();

  // Both wait until no stream and no graph holds a collective.
  ncclResult_t Abort();
  ncclResult_t Destroy();

 private:
  // `step` is repeated for as long as it gives ncclInProgress.
  ncclResult_t Begin(std::function<ncclResult_t()> step);
  ncclResult_t CheckReady() const;
  ncclResult_t MeetPeers() const;
  ncclResult_t Launch(const std::shared_ptr<Collective>& collective,
                      cudaStream_t stream) const;
  ncclResult_t Release();

  const int gpu_;
  const bool blocking_;
  std::shared_ptr<Link> link_ = std::make_shared<Link>();
  uint64_t calls_ = 0;

  ncclResult_t state_ = ncclSuccess;
  std::function<ncclResult_t()> step_;  // Set while a call is in progress.
  bool polled_ = false;
};

}  // namespace lockstep::simulator::nccl

#endif  // LOCKSTEP_TESTS_SIMULATOR_NCCL_COMMUNICATOR_H_
