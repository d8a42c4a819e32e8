#include "worker/state_pool.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/logging.h"

namespace lockstep {

void StatePool::Lease::Start() {
  CHECK(target_ == kNone);
  if (pool_.enabled()) target_ = pool_.TakeBlank();
}

bool StatePool::Lease::CanResumeFrom(PrefixId prefix) const {
  const Slot* const snapshot = pool_.FindSnapshot(prefix);
  if (snapshot == nullptr) return false;
  const bool frees_a_pin = source_ != kNone && pool_.slots_[source_].pins == 1;
  return snapshot->pins > 0 || pool_.pinnable_ > 0 || frees_a_pin;
}

void StatePool::Lease::ResumeFrom(PrefixId prefix) {
  SetSource(pool_.snapshots_.at(prefix));
  pool_.slots_[source_].passing = false;
}

void StatePool::Lease::Advance() { SetSource(target_); }

void StatePool::Lease::Snapshot(PrefixId prefix, bool passing) {
  if (source_ != target_) return;  // It stands at a snapshot already.
  const bool is_known = pool_.snapshots_.contains(prefix);
  if (is_known ? !CanResumeFrom(prefix) : pool_.pinnable_ == 0) return;
  if (const Slot* const last = pool_.FindSnapshot(passing_);
      last != nullptr && passing_ != prefix && last->passing &&
      last->pins == 0) {
    pool_.Forget(passing_);
  }
  if (is_known) {
    // Another sequence computed the same state, which now counts as used.
    SetSource(pool_.snapshots_.at(prefix));
    pool_.slots_[source_].passing &= passing;
  } else {
    pool_.slots_[source_] = {.prefix = prefix, .pins = 1, .passing = passing};
    --pool_.pinnable_;
    pool_.snapshots_.emplace(prefix, source_);
    target_ = pool_.TakeBlank();
  }
  passing_ = prefix;
}

void StatePool::Lease::Release() {
  SetSource(kNone);
  if (target_ == kNone) return;
  pool_.slots_[target_] = {};
  pool_.free_.push_back(std::exchange(target_, kNone));
}

void StatePool::Lease::SetSource(SlotId slot) {
  if (source_ != kNone && source_ != target_) pool_.Unpin(source_);
  source_ = slot;
  if (source_ != kNone && source_ != target_) pool_.Pin(source_);
}

StatePool::StatePool(int64_t slots, int max_running)
    : slots_(slots), free_(slots), pinnable_(slots - max_running) {
  CHECK(slots == 0 || pinnable_ >= 0);
  std::iota(free_.rbegin(), free_.rend(), 0);
}

void StatePool::Forget(PrefixId prefix) {
  const auto node = snapshots_.extract(prefix);
  if (node.empty()) return;
  Slot& slot = slots_[node.mapped()];
  CHECK(slot.pins == 0);
  cached_.erase(slot.place_in_cached);
  slot = {};
  free_.push_back(node.mapped());
}

StatePool::Census StatePool::TakeCensus() const {
  return {
      .held = std::ranges::count_if(
          slots_, [](const Slot& slot) { return slot.owned || slot.pins > 0; }),
      .cached = std::ssize(cached_),
      .free = std::ssize(free_)};
}

StatePool::Slot* StatePool::FindSnapshot(PrefixId prefix) {
  const auto found = snapshots_.find(prefix);
  return found == snapshots_.end() ? nullptr : &slots_[found->second];
}

SlotId StatePool::TakeBlank() {
  if (free_.empty()) {
    CHECK(!cached_.empty());
    Forget(slots_[cached_.front()].prefix);
  }
  const SlotId id = free_.back();
  free_.pop_back();
  slots_[id].owned = true;
  return id;
}

void StatePool::Pin(SlotId id) {
  Slot& slot = slots_[id];
  if (slot.pins++ > 0) return;
  cached_.erase(slot.place_in_cached);
  --pinnable_;
}

void StatePool::Unpin(SlotId id) {
  Slot& slot = slots_[id];
  if (--slot.pins > 0) return;
  slot.place_in_cached = cached_.insert(cached_.end(), id);
  ++pinnable_;
}

}  // namespace lockstep
