#include "tests/simulator/ptx/warp.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace lockstep::simulator {
namespace {

// Far more than a kernel needs at any size that can be simulated.
constexpr int kMostLoops = 1 << 22;

constexpr auto kLaneBits = [] {
  std::array<LaneMask, kLanes> bits = {};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = LaneMask{1} << lane;
  return bits;
}();

KernelFault Divergence() {
  return {cudaErrorIllegalInstruction,
          "the warp diverges: not all of the lanes that must take part do"};
}

}  // namespace

void Warp::Start(LaneMask lanes) {
  live_ = lanes;
  parked_ = {{0, lanes}};
  loops_ = 0;
  pending_.copies.clear();
  pending_.groups = {};
}

void Warp::Run() {
  at_barrier_ = false;
  const Instruction* const code = kernel_.code.data();
  while (!at_barrier_ && !fault_.has_value() && PickPath()) {
    while (next_ < limit_) {
      const Instruction& instruction = code[next_++];
      enabled_ = lanes_;
      if (instruction.guard != kNoRow) {
        const LaneMask passing = MaskOf(instruction.guard);
        enabled_ &= instruction.guard_negated ? ~passing : passing;
        if (enabled_ == 0) continue;
      }
      instruction.run(instruction, *this);
    }
    Park({next_, lanes_});
  }
}

void Warp::Park(Path path) {
  if (path.lanes == 0) return;
  const auto same = std::ranges::find(parked_, path.next, &Path::next);
  if (same == parked_.end()) {
    parked_.push_back(path);
  } else {
    *same = {path.next, same->lanes | path.lanes};
  }
}

bool Warp::PickPath() {
  if (parked_.empty()) return false;
  const auto first = std::ranges::min_element(parked_, {}, [](Path path) {
    return std::pair(path.waiting, path.next);
  });
  const Path path = *first;
  parked_.erase(first);
  next_ = path.next;
  lanes_ = path.lanes;
  if (path.waiting) {
    ++next_;
    Fail(std::countr_zero(lanes_), Divergence());
    return false;
  }
  limit_ = kernel_.code.size();
  for (const Path& other : parked_) {
    if (other.next > next_) limit_ = std::min(limit_, other.next);
  }
  return true;
}

LaneMask Warp::MaskOf(Row predicate) const {
  const uint32_t* const values = row(predicate);
  LaneMask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    mask |= values[lane] & kLaneBits[lane];
  }
  return mask;
}

bool Warp::IsUniform(int index) const {
  const uint32_t* const values = row(index);
  const uint32_t first = values[std::countr_zero(enabled_)];
  LaneMask different = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    different |= (values[lane] != first ? ~0U : 0) & kLaneBits[lane];
  }
  return (different & enabled_) == 0;
}

void Warp::Write(int index, const uint32_t* values) const {
  uint32_t* const out = row(index);
  const LaneMask enabled = enabled_;
  if (enabled == kEveryLane) {
    std::memcpy(out, values, kLanes * sizeof(*values));
    return;
  }
#pragma GCC ivdep
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t take = (enabled & kLaneBits[lane]) != 0 ? ~0U : 0;
    out[lane] = (values[lane] & take) | (out[lane] & ~take);
  }
}

void Warp::Branch(int target) {
  if (target < next_ && ++loops_ > kMostLoops) {
    Fail(std::countr_zero(enabled_),
         {cudaErrorLaunchTimeout,
          "a loop does not end, as when it waits for another warp or block"});
    return;
  }
  if (enabled_ == lanes_ && parked_.empty()) {
    next_ = target;
    return;
  }
  Park({target, enabled_});
  lanes_ &= ~enabled_;
  limit_ = 0;
}

void Warp::Exit() {
  live_ &= ~enabled_;
  lanes_ &= ~enabled_;
  for (Path& path : parked_) path.waiting = false;
  limit_ = 0;
}

bool Warp::Gather(LaneMask members) {
  const LaneMask missing = members & live_ & ~enabled_;
  if (missing == 0 && (enabled_ & ~members) == 0) return true;
  if (missing == 0 || (missing & lanes_) != 0) {
    Fail(std::countr_zero(enabled_), Divergence());
    return false;
  }
  Park({.next = next_ - 1, .lanes = std::exchange(lanes_, 0), .waiting = true});
  limit_ = 0;
  return false;
}

void Warp::ArriveAtBarrier(Tally votes) {
  tally_ = votes;
  at_barrier_ = true;
  limit_ = 0;
}

void Warp::Fail(int lane, KernelFault cause) {
  fault_ = {std::move(cause), lane, last_instruction()};
  limit_ = 0;
}

}  // namespace lockstep::simulator
