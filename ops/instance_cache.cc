#include "ops/instance_cache.h"

#include <algorithm>
#include <utility>

namespace lockstep::ops {

Instance* InstanceCache::Find(const InstanceKey& key) {
  for (Entry& entry : entries_) {
    if (entry.hash == key.hash() &&
        std::ranges::equal(entry.words, key.words())) {
      entry.last_use = ++uses_;
      return entry.instance.get();
    }
  }
  return nullptr;
}

Instance* InstanceCache::Insert(const InstanceKey& key,
                                std::unique_ptr<Instance> instance) {
  Entry& entry =
      entries_.size() < kCapacity
          ? entries_.emplace_back()
          : *std::ranges::min_element(entries_, {}, &Entry::last_use);
  entry.hash = key.hash();
  entry.last_use = ++uses_;
  entry.words.assign(key.words().begin(), key.words().end());
  entry.instance = std::move(instance);
  return entry.instance.get();
}

void InstanceCache::ClearIfOlderThan(uint64_t generation) {
  if (std::exchange(generation_, generation) != generation) entries_.clear();
}

}  // namespace lockstep::ops
