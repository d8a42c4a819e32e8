#ifndef LOCKSTEP_SERVICES_ROUTER_REPLICAS_PREFIX_TABLE_H_
#define LOCKSTEP_SERVICES_ROUTER_REPLICAS_PREFIX_TABLE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine.h"

namespace lockstep::replicas {

// For each whole page of the prompt, a hash of that page and all before it,
// with the images that start there.
std::vector<uint64_t> HashPrefixes(const EngineRequest& request,
                                   int page_tokens);

// The prefixes lately sent to one replica, and so probably in its cache. Its
// size is fixed: a new prefix takes the slot of an older one.
class PrefixTable {
 public:
  void Remember(std::span<const uint64_t> prefixes);
  void Clear() { slots_ = {}; }

  // The pages in the longest of `prefixes` that it knows.
  size_t KnownPages(std::span<const uint64_t> prefixes) const;

 private:
  std::vector<uint64_t> slots_;  // Empty until it is first used.
};

}  // namespace lockstep::replicas

#endif  // LOCKSTEP_SERVICES_ROUTER_REPLICAS_PREFIX_TABLE_H_
