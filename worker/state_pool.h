#ifndef LOCKSTEP_WORKER_STATE_POOL_H_
#define LOCKSTEP_WORKER_STATE_POOL_H_

#include <cstdint>
#include <list>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ops/base/state_batch.h"

namespace lockstep {

using SlotId = int32_t;

// Stands for all tokens up to the end of one published page, for as long as
// that page keeps them. Never reused, and never 0.
using PrefixId = uint64_t;

// Hands out the slots that hold recurrent state, and remembers which of them
// are snapshots: the state after a prefix, which no step writes again. It
// touches no tensor. Thread-compatible.
//
// A running sequence owns the slot that its chunks write. It may also pin one
// snapshot, until the chunk that reads it is planned. Steps run in order, so
// from then on a later step may overwrite that slot. Pins never reach into the
// `max_running` slots that sequences may need, so none ever waits for a slot.
class StatePool {
 public:
  static constexpr SlotId kNone = ops::StateBatch::kZeroState;

  // The state of one sequence. Destroying it releases its slots. In a pool of
  // no slots it stays empty.
  class Lease {
   public:
    explicit Lease(StatePool& pool) : pool_(pool) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { Release(); }

    // What its next chunk reads and writes.
    SlotId source() const { return source_; }
    SlotId target() const { return target_; }

    // Takes a target. At most `max_running` leases may have one.
    void Start();

    bool CanResumeFrom(PrefixId prefix) const;
    void ResumeFrom(PrefixId prefix);

    // Says that a chunk from source() to target() is in a finished plan.
    void Advance();

    // Keeps the state, which is that after `prefix`, as a snapshot if there is
    // room. A `passing` one gives way to this lease's next, unless another
    // sequence has found it useful.
    void Snapshot(PrefixId prefix, bool passing);

    void Release();

   private:
    void SetSource(SlotId slot);

    StatePool& pool_;
    SlotId source_ = kNone;
    SlotId target_ = kNone;
    PrefixId passing_ = 0;
  };

  struct Census {
    int64_t held = 0;
    int64_t cached = 0;
    int64_t free = 0;
  };

  // `slots` is 0, or at least `max_running`.
  StatePool(int64_t slots, int max_running);

  bool enabled() const { return !slots_.empty(); }
  // The slots that running sequences own or pin.
  int64_t held() const {
    return std::ssize(slots_) - std::ssize(free_) - std::ssize(cached_);
  }

  // Drops the snapshot of a prefix that no sequence holds, if there is one.
  void Forget(PrefixId prefix);

  // Counts the slots one by one, for audits.
  Census TakeCensus() const;

 private:
  struct Slot {
    bool owned = false;
    PrefixId prefix = 0;  // 0 unless it is a snapshot.
    int pins = 0;
    bool passing = false;
    std::list<SlotId>::iterator place_in_cached;
  };

  Slot* FindSnapshot(PrefixId prefix);
  SlotId TakeBlank();
  void Pin(SlotId id);
  void Unpin(SlotId id);

  std::vector<Slot> slots_;
  // The last freed is used first, so memory is committed only as it is needed.
  std::vector<SlotId> free_;
  std::list<SlotId> cached_;  // Unpinned snapshots, the next to go first.
  absl::flat_hash_map<PrefixId, SlotId> snapshots_;
  int64_t pinnable_;  // How many more snapshots may be pinned.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STATE_POOL_H_
