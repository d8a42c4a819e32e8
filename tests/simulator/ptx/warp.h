#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_WARP_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_WARP_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulator/ptx/kernel.h"
#include "tests/simulator/ptx/launch.h"

namespace lockstep::simulator {

class Memory;

// The lanes of a mask, for a range-based loop.
class LanesOf {
 public:
  explicit LanesOf(LaneMask mask) : mask_(mask) {}

  LanesOf begin() const { return *this; }
  static LanesOf end() { return LanesOf(0); }
  int operator*() const { return std::countr_zero(mask_); }
  void operator++() { mask_ &= mask_ - 1; }
  bool operator==(const LanesOf&) const = default;

 private:
  LaneMask mask_;
};

// The cp.async copies that a warp has started and not awaited.
struct PendingCopies {
  struct Copy {
    std::array<std::byte, 16> data;
    uint32_t to;
    int bytes;
    int lane;
    int group;
  };

  std::vector<Copy> copies;
  std::array<int, kLanes> groups = {};  // How many each lane has committed.
};

// What the threads at a block barrier have voted.
struct Tally {
  int threads = 0;
  int ayes = 0;
};

// Runs 32 threads.
//
// Lanes that branch apart form paths. The path that is earliest in the code
// runs first, and paths merge where they meet. One that reaches a warp
// operation waits there for the others, as on every GPU since Volta.
class Warp {
 public:
  struct Fault {
    KernelFault cause;
    int lane = 0;
    int instruction = 0;
  };

  // `registers` has the kernel's rows.
  Warp(const Kernel& kernel, Memory& memory, uint32_t* registers)
      : kernel_(kernel), memory_(memory), registers_(registers) {}

  void Start(LaneMask lanes);
  // Runs until the warp ends, faults or arrives at a block barrier.
  void Run();

  LaneMask live() const { return live_; }
  const std::optional<Fault>& fault() const { return fault_; }
  // The instruction that ran last, which is the barrier's if the warp is live.
  int last_instruction() const { return next_ - 1; }
  // The warp's own votes on arrival. The block puts the total in their place.
  Tally& tally() { return tally_; }

  // The rest is for instructions.

  uint32_t* row(int index) const { return registers_ + index * kLanes; }
  LaneMask enabled() const { return enabled_; }
  Memory& memory() const { return memory_; }
  PendingCopies& pending() { return pending_; }

  // The lanes where a predicate is true.
  LaneMask MaskOf(Row predicate) const;
  // Whether a row has one value in all the enabled lanes.
  bool IsUniform(int index) const;
  // Sets a row in the enabled lanes.
  void Write(int index, const uint32_t* values) const;

  // These move the enabled lanes.
  void Branch(int target);
  void Exit();

  // Whether all the live lanes among `members` are enabled. If not, the
  // instruction must do nothing: it is tried again when more have arrived.
  bool Gather(LaneMask members);
  // Ends the turn, once all lanes are gathered.
  void ArriveAtBarrier(Tally votes);

  void Fail(int lane, KernelFault cause);

 private:
  struct Path {
    int next;
    LaneMask lanes;
    bool waiting = false;
  };

  void Park(Path path);
  bool PickPath();

  const Kernel& kernel_;
  Memory& memory_;
  uint32_t* const registers_;

  // The running path, and those of its lanes that pass the guard.
  int next_ = 0;
  LaneMask lanes_ = 0;
  LaneMask enabled_ = 0;
  int limit_ = 0;  // It runs while `next_` is below this.

  std::vector<Path> parked_;  // Each at another instruction.
  LaneMask live_ = 0;
  bool at_barrier_ = false;
  int loops_ = 0;
  Tally tally_;
  PendingCopies pending_;
  std::optional<Fault> fault_;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_WARP_H_
