#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_RACES_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_RACES_H_

#include <cstdint>
#include <string_view>

// Finds accesses to one byte that no barrier orders, whichever ran first.
//
// A block's warps take turns, each running up to its next block barrier. A
// clock ticks at each turn and each warp barrier, and every byte remembers the
// time and lane of its last write and last read. The time alone then tells
// whose access that was, and whether a barrier has come since.
namespace lockstep::simulator {

enum class Access { kRead, kWrite, kAtomic };

// A time in the high bits, then these flags, then a lane. 0 is never.
using Stamp = uint32_t;
inline constexpr Stamp kSeveralThreads = 1 << 5;
inline constexpr Stamp kAtomicUpdate = 1 << 6;
inline constexpr Stamp kTick = 1 << 7;
// Writes in the future, with which every access races.
inline constexpr Stamp kAwaitingCopy = ~Stamp{0};
inline constexpr Stamp kUnallocated = kAwaitingCopy - 1;

// The stamps of a run of bytes.
struct History {
  Stamp* writes;
  Stamp* reads;
};

class RaceClock {
 public:
  void StartBlock() { block_start_ = barrier_ = now_ + kTick; }
  void StartTurn() { turn_start_ = now_ += kTick; }
  void PassWarpBarrier() { now_ += kTick; }
  void PassBlockBarrier() { barrier_ = now_ + kTick; }
  bool exhausted() const { return now_ >> 31 != 0; }

  // `who` is a lane, or kSeveralThreads.
  Stamp StampOf(int who) const { return now_ | who; }

  // Whether nothing orders the access `then` before the access `mine`.
  bool Races(Stamp then, Stamp mine) const {
    // The operators do not branch, so that loops over bytes become vector code.
    // NOLINTBEGIN(readability-implicit-bool-conversion)
    return InEarlierBlock(then) | InEarlierTurn(then) |
           ((then >= now_) & ((then & ~kAtomicUpdate) != mine));
    // NOLINTEND(readability-implicit-bool-conversion)
  }

  // Whose access `then` was, given that it races.
  std::string_view Author(Stamp then) const {
    if (InEarlierBlock(then)) return "another block";
    return InEarlierTurn(then) ? "another warp, with no barrier between"
                               : "another lane, with no warp barrier between";
  }

  // Whether one of `count` stamps races, leaving out those with a `benign` bit.
  [[gnu::always_inline]] bool AnyRaces(const Stamp* stamps, int count,
                                       Stamp mine, Stamp benign = 0) const {
    Stamp found = 0;
    for (int i = 0; i < count; ++i) {
      const Stamp then =
          (stamps[i] & benign) != 0 && stamps[i] < kUnallocated ? 0 : stamps[i];
      found |= Races(then, mine) ? 1 : 0;
    }
    return found != 0;
  }

  // Notes an access that others may share. The stamp of one that races stays,
  // since it races with every later access that `mine` would.
  [[gnu::always_inline]] void Record(Stamp* __restrict stamps, int count,
                                     Stamp mine) const {
    for (int i = 0; i < count; ++i) {
      stamps[i] = Races(stamps[i], mine) ? stamps[i] | kSeveralThreads : mine;
    }
  }

  // Likewise, but the thread's own plain write stays too, since other threads'
  // atomic updates race with it.
  void RecordAtomic(Stamp* stamps, int count, Stamp mine) const {
    for (int i = 0; i < count; ++i) {
      if (Races(stamps[i], mine)) {
        stamps[i] |= kSeveralThreads;
      } else if (stamps[i] != mine) {
        stamps[i] = mine | kAtomicUpdate;
      }
    }
  }

 private:
  bool InEarlierBlock(Stamp then) const { return then - 1 < block_start_ - 1; }
  bool InEarlierTurn(Stamp then) const {
    return then - barrier_ < turn_start_ - barrier_;
  }

  Stamp block_start_ = 0;
  Stamp barrier_ = 0;
  Stamp turn_start_ = 0;
  Stamp now_ = 0;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_RACES_H_
