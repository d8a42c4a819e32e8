#ifndef LOCKSTEP_TESTS_SIMULATOR_NCCL_COLLECTIVE_H_
#define LOCKSTEP_TESTS_SIMULATOR_NCCL_COLLECTIVE_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include "tests/simulator/nccl/exchange.h"

namespace lockstep::simulator::nccl {

class Collective;

// What a communicator shares with its work in streams and graphs.
struct Link {
  std::unique_ptr<Exchange> exchange;
  std::atomic<bool> aborted = false;
  const Collective* running = nullptr;  // One at a time uses the exchange.
};

// The counterpart of one of NCCL's kernels. It hangs while a peer is missing,
// and faults the GPU where NCCL would hang or corrupt data without a word.
class Collective {
 public:
  // `from` and `to` are device addresses.
  Collective(std::shared_ptr<Link> link, const Purpose& purpose,
             const void* from, void* to);

  // Why the buffers cannot be used, or nothing.
  std::string CheckBuffers(size_t alignment) const;

  // As a StreamWork.
  bool Run();

 private:
  size_t ResultBytes() const;
  bool RunRounds();
  std::string FindDisagreement() const;
  void Receive(std::byte* to, size_t bytes) const;

  const std::shared_ptr<Link> link_;
  Exchange& exchange_;
  const Purpose purpose_;
  const void* const from_;
  void* const to_;

  // How far this run has got.
  size_t done_bytes_ = 0;
  bool posted_ = false;
};

}  // namespace lockstep::simulator::nccl

#endif  // LOCKSTEP_TESTS_SIMULATOR_NCCL_COLLECTIVE_H_
