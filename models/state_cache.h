#ifndef LOCKSTEP_MODELS_STATE_CACHE_H_
#define LOCKSTEP_MODELS_STATE_CACHE_H_

#include <cstdint>

#include "models/cache_set.h"
#include "ops/base/recurrence.h"

namespace lockstep {

// What one rank's recurrent layers keep of a sequence: the same bytes at any
// length, in a state slot.
class StateCache : public CacheAllocator {
 public:
  // The states of an ops::Recurrence.
  const ops::Tensor& DeclareRecurrence(int64_t heads, int64_t key_dim,
                                       int64_t value_dim) {
    return Declare([=](const CacheConfig& config, ops::DeviceType device) {
      return ops::RecurrentStateGeometry(config.state_slots, heads, key_dim,
                                         value_dim, device);
    });
  }
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_STATE_CACHE_H_
